// Repeats, statistics and printing, for every benchmark.

/** The smallest sample that at least `fraction` of the samples do not exceed. */
export function percentile(samples: number[], fraction: number): number {
  return samples.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(samples.length * fraction) - 1)] ?? NaN;
}

export function median(samples: number[]): number {
  const negated = samples.map((sample) => -sample);
  return (percentile(samples, 0.5) - percentile(negated, 0.5)) / 2;
}

/**
 * Runs every contender once to warm up, unless they `areWarm`, then `repeats` times in turn. Each round starts one further along, so that
 * drift in the machine and the place in a round favour nobody. Returns the samples by name, in round order.
 */
export async function interleave<T>(
  repeats: number,
  contenders: Record<string, () => Promise<T>>,
  { areWarm = false } = {},
): Promise<Record<string, T[]>> {
  const entries = Object.entries(contenders).map(([name, measure]) => ({ name, measure, samples: [] as T[] }));
  if (!areWarm) for (const { measure } of entries) await measure();
  for (let round = 0; round < repeats; round++) {
    const first = round % entries.length;
    for (const { measure, samples } of [...entries.slice(first), ...entries.slice(0, first)]) {
      samples.push(await measure());
    }
  }
  return Object.fromEntries(entries.map(({ name, samples }) => [name, samples]));
}

/** Round by round, so that what slowed both cancels out. */
export function ratios(ours: number[], theirs: number[]): number[] {
  return ours.map((sample, round) => sample / (theirs[round] ?? NaN));
}

export function formatNumber(value: number, digits = 0): string {
  return value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** The median, and the range in brackets. */
export function summary(samples: number[], digits = 0): string {
  const [middle, least, most] = [median(samples), Math.min(...samples), Math.max(...samples)];
  return `${formatNumber(middle, digits)} (${formatNumber(least, digits)} to ${formatNumber(most, digits)})`;
}

export function verdict(target: string, met: boolean): string {
  return `${target}: ${met ? "met" : "missed"}`;
}

/** Two contenders' seconds, their ratio, and whether that is within `target`. */
export function ratioRow(title: string, own: number[], theirs: number[], target: number): string[] {
  const ratio = ratios(own, theirs);
  return [
    title,
    summary(own, 1),
    summary(theirs, 1),
    summary(ratio, 2),
    verdict(`at most ${target}`, median(ratio) <= target),
  ];
}

/** The parts that the command line names, or all of them. */
export function chosenParts<Part>(parts: Record<string, Part>, chosen: string[]): Part[] {
  const unknown = chosen.find((name) => !Object.hasOwn(parts, name));
  if (unknown !== undefined)
    throw new Error(`There is no part "${unknown}". Choose from ${Object.keys(parts).join(", ")}.`);
  return Object.entries(parts).flatMap(([name, part]) => (chosen.length === 0 || chosen.includes(name) ? [part] : []));
}

/** As Markdown, ready for the docs. */
export function printTable(heading: string[], rows: string[][]): void {
  const widths = heading.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)));
  const line = (cells: string[]) =>
    `| ${widths.map((width, column) => (cells[column] ?? "").padEnd(width)).join(" | ")} |`;
  console.log(`${[heading, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n")}\n`);
}
