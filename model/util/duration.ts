const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
] as const;

const TERM = /(\d+(?:\.\d+)?) ?(ms|s|m|h|d)/g;
export const DURATION_PATTERN = /^(?:\d+(?:\.\d+)? ?(?:ms|s|m|h|d) ?)+$/;
export const LONGEST_DURATION = 365 * 86_400_000;

/** Milliseconds in text that matches `DURATION_PATTERN`, such as "1.5s" or "1h30m". */
export function parseDuration(text: string): number {
  let total = 0;
  for (const [, amount, unit] of text.matchAll(TERM)) {
    total += Number(amount) * (UNITS.find(([name]) => name === unit)?.[1] ?? NaN);
  }
  return Math.round(total);
}

/** One spelling for each duration, so that "60s" and "1m" name the same wait queue. */
export function formatDuration(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, candidate]) => milliseconds % candidate === 0) ?? ["ms", 1];
  return `${milliseconds / size}${unit}`;
}
