// How long `diff` takes as a topology grows: the whole command, from its start to its last line.

import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { CHECKOUT } from "../dev/system";
import { interleave, median, printTable, ratios, summary, verdict } from "./measure";

const REPEATS = 3;
const SIZES = [10_000, 20_000];
const RETRY = { delays: ["5s", "1m", "10m"] };

interface Scenario {
  title: string;
  queue(index: number, isAfter: boolean): { key: string; retry?: object };
  /** How many changes the command must find. */
  expected(queues: number): number;
}

const SCENARIOS: Scenario[] = [
  {
    title: "One binding changes",
    queue: (index, isAfter) => ({ key: `job.${index}.${isAfter && index === 0 ? "new" : "*"}` }),
    expected: () => 1,
  },
  {
    title: "Every binding changes",
    queue: (index, isAfter) => ({ key: `job.${index}.${isAfter ? "new" : "*"}` }),
    expected: (queues) => queues,
  },
  {
    title: "Every binding changes, and all overlap",
    queue: (index, isAfter) => ({ key: `#.${isAfter ? "task" : "job"}${index}.#` }),
    expected: (queues) => 2 * queues,
  },
  {
    title: "Three retries each; one binding changes",
    queue: (index, isAfter) => ({ key: `job.${index}.${isAfter && index === 0 ? "new" : "*"}`, retry: RETRY }),
    expected: () => 1,
  },
];

function stackFile(scenario: Scenario, size: number, isAfter: boolean): string {
  const queues = Array.from({ length: size }, (_, index) => {
    const { key, retry } = scenario.queue(index, isAfter);
    return [`queue${index}`, { bindings: [{ exchange: "jobs", key }], retry }] as const;
  });
  const shop = { exchanges: { jobs: { type: "topic" } }, queues: Object.fromEntries(queues) };
  return stringify({ config: { "rabbitmq-topology:topologies": { shop } } }, { aliasDuplicateObjects: false });
}

function seconds(files: string[], expected: number): number {
  const start = performance.now();
  const command = [join(CHECKOUT, "dist/cli/main.js"), "diff", ...files, "--json"];
  const { stdout, stderr } = spawnSync(process.execPath, command, { encoding: "utf8", maxBuffer: Infinity });
  const elapsed = (performance.now() - start) / 1000;
  const { changes, doubts } = JSON.parse(stdout || "{}") as { changes?: unknown[]; doubts?: unknown[] };
  if (changes?.length !== expected || doubts?.length !== 0)
    throw new Error(`diff gave ${changes?.length} changes of ${expected}, and ${doubts?.length} doubts. ${stderr}`);
  return elapsed;
}

export async function run(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "diff-bench-"));
  const rows: string[][] = [];
  try {
    for (const scenario of SCENARIOS) {
      const contenders = SIZES.map((size) => {
        const files = [false, true].map((isAfter) => {
          const file = join(folder, `${size}-${isAfter ? "after" : "before"}.yaml`);
          writeFileSync(file, stackFile(scenario, size, isAfter));
          return file;
        });
        return [size, () => Promise.resolve(seconds(files, scenario.expected(size)))] as const;
      });
      const [few = [], many = []] = Object.values(await interleave(REPEATS, Object.fromEntries(contenders)));
      const growth = ratios(many, few);
      const target = verdict("under 5 s, ratio at most 2.4", median(few) < 5 && median(growth) <= 2.4);
      rows.push([scenario.title, summary(few, 1), summary(many, 1), summary(growth, 1), target]);
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
  printTable(["diff of two stack files, in seconds", "10,000 work queues", "20,000", "Ratio", "Target"], rows);
}
