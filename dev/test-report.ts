// Reads Mocha's JSON reports, and words the results of `npm test`.

export interface FileResult {
  passed: string[];
  skipped: string[];
  failures: { title: string; error: string }[];
  /** Set where a whole file was skipped. Otherwise each title has its own reason. */
  whySkipped?: string;
}

type MochaTests = { fullTitle: string; err: { stack?: string; message?: string } }[];

/** A process that left no report, or failed with no test to show for it, counts as one failure. */
export function parseReport(json: string | undefined, status: number | null, output: string): FileResult {
  const report = JSON.parse(json ?? "{}") as Partial<Record<"passes" | "pending" | "failures", MochaTests>>;
  const titles = (tests: MochaTests = []) => tests.map(({ fullTitle }) => fullTitle);
  const failures = (report.failures ?? []).map(({ fullTitle, err }) => ({
    title: fullTitle,
    error: err.stack ?? err.message ?? "",
  }));
  if (failures.length === 0 && (json === undefined || status !== 0)) {
    failures.push({ title: "did not run to its end", error: output });
  }
  return { passed: titles(report.passes), skipped: titles(report.pending), failures };
}

export function describeRun(title: string, result: FileResult, milliseconds: number): string {
  const { passed, skipped, failures, whySkipped } = result;
  const isOk = failures.length === 0;
  if (whySkipped && isOk) return `skip  ${title}: ${whySkipped}`;
  const count = passed.length + skipped.length + failures.length;
  return [
    `${isOk ? "ok  " : "FAIL"}  ${title} (${count} in ${Math.round(milliseconds / 1000)} s)`,
    ...skipped.map((test) => `        - ${test}`),
    ...failures.map((test) => `        ✗ ${test.title}`),
  ].join("\n");
}

export function describeFailures(title: string, { failures }: FileResult): string {
  return failures.map((test) => `\n${title}: ${test.title}\n${test.error.replace(/^/gm, "    ")}`).join("\n");
}

export function closingLine(results: FileResult[]): string {
  const total = (kind: "passed" | "failures" | "skipped") => results.flatMap<unknown>((result) => result[kind]).length;
  return `${total("passed")} passed, ${total("failures")} failed, ${total("skipped")} skipped`;
}
