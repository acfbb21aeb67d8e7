// `npm test [-- [--jobs N] files]`: runs every test on the newest broker, and the broker tests on the older ones too.
// Each file runs in a process of its own, several at once, while the tools that other files need are being installed.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { parseArgs } from "node:util";
import { seriesOf, TESTED_SERIES } from "../model/rabbitmq/capabilities";
import { findPrometheus } from "./find-prometheus";
import { findPulumi } from "./find-pulumi";
import { findPython } from "./find-python";
import { findDefaultRabbitmq, findRabbitmq, type Series, SeriesUnavailable } from "./find-rabbitmq";
import { CHECKOUT, main, portShare } from "./system";
import { closingLine, describeFailures, describeRun, type FileResult, parseReport } from "./test-report";

/** The slowest come first, so that the run does not end with one core idle. */
const FOLDERS = ["tests/engine", "tests/broker", "tests/unit"];
/** Tests wait for much of their time, so more of them than there are cores keep the cores busy. */
const DEFAULT_JOBS = Math.min(availableParallelism() + 2, 8);

interface Job {
  files: string[];
  title: string;
  /** Installs what the files need, and gives the series to run them on. */
  prepare(): Promise<Series | undefined>;
}

function testFiles(path: string): string[] {
  if (!existsSync(join(CHECKOUT, path))) throw new Error(`There is no ${path}.`);
  if (path.endsWith(".ts")) return [path];
  const names = readdirSync(join(CHECKOUT, path), { recursive: true, encoding: "utf8" });
  return names.filter((name) => name.endsWith(".test.ts")).map((name) => join(path, name));
}

async function planJobs(files: string[]): Promise<Job[]> {
  const [engine = [], broker = []] = FOLDERS.map((folder) => files.filter((file) => file.startsWith(folder)));
  const unit = files.filter((file) => !engine.includes(file) && !broker.includes(file));
  const unitJobs =
    unit.length > 0 ? [{ files: unit, title: "tests/unit", prepare: () => Promise.resolve(undefined) }] : [];
  if (unit.length === files.length) return unitJobs;

  const pulumi = engine.length > 0 ? findPulumi() : Promise.resolve();
  // A failure is reported by the jobs that wait for it.
  pulumi.catch(() => undefined);
  // Before any broker, because both can need apt's lock.
  await Promise.all([findPrometheus(), findPython()]);
  const { version } = await findDefaultRabbitmq();
  const first = TESTED_SERIES.find((series) => series === seriesOf(version));
  const { RABBITMQ_TOPOLOGY_SERIES, RABBITMQ_TOPOLOGY_SERVER_BIN } = process.env;
  const isChosen = Boolean(RABBITMQ_TOPOLOGY_SERIES || RABBITMQ_TOPOLOGY_SERVER_BIN);
  const others = isChosen ? [] : TESTED_SERIES.filter((series) => series !== first).reverse();

  const job = (file: string, on: string, prepare: Job["prepare"]) => ({
    files: [file],
    title: `${file} on ${on}`,
    prepare,
  });
  // One after another, because micromamba locks its cache.
  let installs: Promise<unknown> = Promise.resolve();
  const otherJobs = others.flatMap((series) => {
    const installed = installs.then(() => findRabbitmq(series)).then(() => series);
    installs = installed.catch(() => undefined);
    return broker.map((file) => job(file, series, () => installed));
  });
  return [
    // Some of these start an older broker too.
    ...engine.map((file) => job(file, seriesOf(version), () => Promise.all([pulumi, installs]).then(() => first))),
    ...broker.map((file) => job(file, seriesOf(version), () => installs.then(() => first))),
    ...otherJobs,
    ...unitJobs,
  ];
}

async function runMocha(args: string[], env: NodeJS.ProcessEnv): Promise<FileResult> {
  const folder = mkdtempSync(join(tmpdir(), "rabbitmq-topology-"));
  const report = join(folder, "report.json");
  const reporter = ["--reporter", "json", "--reporter-option", `output=${report}`];
  const child = spawn(process.execPath, [require.resolve("mocha/bin/mocha.js"), ...reporter, ...args], {
    cwd: CHECKOUT,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  // The child ends its brokers on this signal.
  const interrupt = () => {
    child.kill("SIGTERM");
    rmSync(folder, { recursive: true, force: true });
  };
  process.once("exit", interrupt);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  const [status] = (await once(child, "close")) as [number | null];
  process.off("exit", interrupt);
  const text = existsSync(report) ? readFileSync(report, "utf8") : undefined;
  rmSync(folder, { recursive: true, force: true });
  return parseReport(text, status, output);
}

async function runJob(job: Job, ports: string): Promise<FileResult> {
  let series;
  try {
    series = await job.prepare();
  } catch (error) {
    const { message } = error as Error;
    if (!(error instanceof SeriesUnavailable)) return parseReport(undefined, null, message);
    const { passed, skipped, failures } = await runMocha(["--dry-run", ...job.files], {});
    return { passed: [], skipped: [...passed, ...skipped], failures, whySkipped: message };
  }
  return runMocha(job.files, { RABBITMQ_TOPOLOGY_SERIES: series, RABBITMQ_TOPOLOGY_PORTS: ports });
}

main(async () => {
  const { values, positionals } = parseArgs({ options: { jobs: { type: "string" } }, allowPositionals: true });
  const lanes = Number(values.jobs ?? DEFAULT_JOBS);
  if (!Number.isInteger(lanes) || lanes < 1) throw new Error(`--jobs is "${values.jobs}". Give a whole number from 1.`);
  const named = positionals.map((path) => relative(CHECKOUT, resolve(process.env.INIT_CWD ?? ".", path)));
  const files = (named.length > 0 ? named : FOLDERS).flatMap(testFiles);
  if (files.length === 0) throw new Error(`There are no tests in ${named.join(", ")}.`);
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(130));

  const waiting = new Map<Job, Promise<Job>>();
  for (const job of await planJobs(files)) {
    const settled = () => job;
    waiting.set(job, job.prepare().then(settled, settled));
  }
  const results = new Map<string, FileResult>();
  async function runLane(lane: number): Promise<void> {
    while (waiting.size > 0) {
      // Of those whose tools are there, this is the first in the list.
      const job = await Promise.race(waiting.values());
      if (!waiting.delete(job)) continue;
      const started = Date.now();
      const result = await runJob(job, portShare(lane, lanes));
      results.set(job.title, result);
      console.log(describeRun(job.title, result, Date.now() - started));
    }
  }
  await Promise.all(Array.from({ length: lanes }, (_, lane) => runLane(lane)));

  for (const [title, result] of results) if (result.failures.length > 0) console.log(describeFailures(title, result));
  console.log(`\n${closingLine([...results.values()])}`);
  if ([...results.values()].some(({ failures }) => failures.length > 0)) process.exitCode = 1;
});
