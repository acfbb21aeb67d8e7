// `check` of a TypeScript program, through the built command, against that program's preview.

import { join } from "node:path";
import type { LocalBroker } from "../dev/local-broker";
import { CHECKOUT } from "../dev/system";
import { withBrokers } from "./brokers";
import { interleave, printTable, ratioRow } from "./measure";
import { Project, TYPESCRIPT_PROJECT } from "./project";

const ROUNDS = 5;

const programOf = (queues: number) => `
import { Topology } from ${JSON.stringify(join(CHECKOUT, "dist/components"))};
const names = Array.from({ length: ${queues} }, (_, index) => "service" + index);
new Topology("shop", {
  defaults: { retry: { delays: ["5s", "1m", "10m"] } },
  exchanges: { orders: { type: "topic" } },
  queues: Object.fromEntries(names.map((name) => [name, { bindings: [{ exchange: "orders", key: name + ".*" }] }])),
});`;

async function contender(broker: LocalBroker, queues: number) {
  const files = { ...TYPESCRIPT_PROJECT, "index.ts": programOf(queues) };
  const project = await Project.create(join(broker.folder, `program-${queues}`), files, broker.env);
  return {
    preview: async () => (await project.succeed(["preview"])).seconds,
    async check() {
      const { status, output, seconds } = await project.startNode(
        [join(CHECKOUT, "dist/cli/main.js"), "check", "."],
        {},
      ).done;
      if (status !== 0) throw new Error(output);
      return seconds;
    },
  };
}

export function run(): Promise<void> {
  return withBrokers(1, {}, async ([broker]) => {
    const [small, large] = [await contender(broker, 100), await contender(broker, 1000)];
    const { check = [], preview = [], grown = [] } = await interleave(ROUNDS, { ...small, grown: () => large.check() });
    printTable(
      ["check of a program", "Seconds", "Against, s", "Ratio", "Target"],
      [
        ratioRow("100 queues, against its preview", check, preview, 0.3),
        ratioRow("1,000 queues, against 100", grown, check, 10),
      ],
    );
  });
}
