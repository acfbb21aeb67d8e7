// How planning grows with the size of a declaration.

import { execFileSync } from "node:child_process";
import { planTopology } from "../model/plan";
import { interleave, median, printTable, ratios, summary, verdict } from "./measure";

interface Cost {
  milliseconds: number;
  mebibytes: number;
}

export function declarationOf(queues: number): object {
  const queue = (index: number) => ({
    bindings: [{ exchange: "orders", key: `key.${index}` }],
    retry: { delays: ["5s", "1m", "10m"] },
  });
  return {
    exchanges: { orders: { type: "topic" } },
    queues: Object.fromEntries(Array.from({ length: queues }, (_, index) => [`queue${index}`, queue(index)])),
  };
}

/** Warmed up first, since compiling would flatter the ratio. The memory is what the plan holds. */
function measure(queues: number): Cost {
  planTopology("shop", declarationOf(1000));
  const declaration = declarationOf(queues);
  const heap = () => (gc?.(), process.memoryUsage().heapUsed);
  const [before, start] = [heap(), performance.now()];
  const plan = planTopology("shop", declaration);
  const milliseconds = performance.now() - start;
  const mebibytes = (heap() - before) / 2 ** 20;
  if (plan.definitions.queues.length !== queues * 5 + 1) throw new Error("The plan is incomplete.");
  return { milliseconds, mebibytes };
}

export async function run(): Promise<void> {
  const inOwnProcess = (queues: number) => () => {
    const output = execFileSync(process.execPath, ["--expose-gc", "--require", "tsx/cjs", __filename, String(queues)]);
    return Promise.resolve(JSON.parse(output.toString()) as Cost);
  };
  const { small = [], large = [] } = await interleave(7, { small: inOwnProcess(1000), large: inOwnProcess(10_000) });
  const row = (title: string, key: keyof Cost) => {
    const [few, many] = [small.map((cost) => cost[key]), large.map((cost) => cost[key])];
    const growth = ratios(many, few);
    return [title, summary(few), summary(many), summary(growth, 1), verdict("at most 12", median(growth) <= 12)];
  };
  printTable(
    ["Planning", "1,000 work queues", "10,000", "Ratio", "Target"],
    [row("Milliseconds", "milliseconds"), row("MiB", "mebibytes")],
  );
}

if (require.main === module) console.log(JSON.stringify(measure(Number(process.argv[2]))));
