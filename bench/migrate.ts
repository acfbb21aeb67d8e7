// `migrate`: its pause, its memory, and each of its two passes against a shovel between queues of the same types.

import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "amqplib";
import type { LocalBroker } from "../dev/local-broker";
import { waitFor } from "../dev/system";
import type { MigrateResult } from "../operations/migrate";
import { withBrokers } from "./brokers";
import { formatNumber, interleave, median, printTable, ratios, summary, verdict } from "./measure";
import { BODY, fill, runCommand, startShovel } from "./movers";

const MESSAGES = 100_000;
const MANY = 10 * MESSAGES;
const REPEATS = 7;
const TIMEOUT = 1_800_000;

interface Run {
  /** Messages a second, out of the old queue and into the new one. */
  passes: number[];
  pausedSeconds?: number;
  peakMib?: number;
}

/** Each queue has a fanout of its name. The first has the messages, and the connection stays open, as a client's would. */
async function withBacklog(
  broker: LocalBroker,
  count: number,
  types: Record<string, string>,
  move: (vhost: string, depth: (queue: string) => Promise<number>) => Promise<Run>,
): Promise<Run> {
  const vhost = `move-${randomBytes(4).toString("hex")}`;
  await broker.management.send("PUT", ["vhosts", vhost]);
  const connection = await connect(broker.amqpUrl(vhost), { noDelay: true });
  const channel = await connection.on("error", () => undefined).createConfirmChannel();
  for (const [name, type] of Object.entries(types)) {
    await channel.assertExchange(name, "fanout");
    await channel.assertQueue(name, { arguments: { "x-queue-type": type } });
    await channel.bindQueue(name, name, "");
  }
  await fill(channel, "jobs", count);
  const run = await move(vhost, async (queue) => (await channel.checkQueue(queue)).messageCount);
  await broker.management.send("DELETE", ["vhosts", vhost]);
  return run;
}

function migrate(broker: LocalBroker, count: number, type: string): Promise<Run> {
  return withBacklog(broker, count, { jobs: type }, async (vhost) => {
    const file = join(broker.folder, "Pulumi.bench.yaml");
    writeFileSync(
      file,
      JSON.stringify({ config: { "rabbitmq-topology:topologies": { shop: { vhost, queues: { jobs: {} } } } } }),
    );
    const { stdout, peakMib } = await runCommand(broker, [
      "migrate",
      "jobs",
      "--stack",
      file,
      "--pause",
      "--yes",
      "--json",
    ]);
    const { passes, pausedSeconds } = JSON.parse(stdout) as MigrateResult;
    const large = passes.filter(({ moved }) => moved > count / 2);
    if (large.at(-1)?.moved !== count) throw new Error(`Of ${count} messages, ${large.at(-1)?.moved} arrived.`);
    return { passes: large.map(({ moved, seconds }) => moved / seconds), pausedSeconds, peakMib };
  });
}

function shovel(broker: LocalBroker): Promise<Run> {
  return withBacklog(broker, MESSAGES, { jobs: "classic", holding: "quorum", anew: "quorum" }, async (vhost, depth) => {
    const passes = [];
    for (const [from, to] of [
      ["jobs", "holding"],
      ["holding", "anew"],
    ] as const) {
      const start = performance.now();
      await startShovel(broker, vhost, from, to);
      await waitFor("every message to arrive", async () => (await depth(to)) >= MESSAGES, TIMEOUT);
      passes.push(MESSAGES / ((performance.now() - start) / 1000));
    }
    return { passes };
  });
}

export function run(): Promise<void> {
  return withBrokers(1, {}, async ([broker]) => {
    console.log(`Moving ${formatNumber(MESSAGES)} messages of ${BODY.length} bytes, ${REPEATS} rounds\n`);
    const { ours = [], theirs = [] } = await interleave(REPEATS, {
      ours: () => migrate(broker, MESSAGES, "classic"),
      theirs: () => shovel(broker),
    });
    const fromQuorum = [await migrate(broker, MESSAGES / 100, "quorum"), await migrate(broker, MESSAGES, "quorum")];
    const many = await migrate(broker, MANY, "classic");

    const of = (runs: Run[], figure: "pausedSeconds" | "peakMib") => runs.map((one) => one[figure] ?? NaN);
    printTable(
      ["Pass", "Ours, a second", "Shovel", "Ratio"],
      ["Classic to quorum", "Quorum to quorum"].map((name, pass) => {
        const [mine = [], its = []] = [ours, theirs].map((runs) => runs.map(({ passes }) => passes[pass] ?? NaN));
        return [name, summary(mine), summary(its), summary(ratios(mine, its), 2)];
      }),
    );
    for (const [type, runs, target] of [
      ["classic", [...ours, many], 3],
      ["quorum", fromQuorum, 8],
    ] as const) {
      const pauses = of([...runs], "pausedSeconds");
      console.log(
        verdict(
          `Pause from a ${type} queue ${summary(pauses, 1)} s; target under ${target} s`,
          Math.max(...pauses) < target,
        ),
      );
    }
    const [few = NaN, most = NaN] = [ours, [many]].map((runs) => median(of(runs, "peakMib")));
    console.log(
      verdict(
        `Memory ${formatNumber(few)} MiB, and ${formatNumber(most)} MiB at ten times the messages; target 1.25 times or less`,
        most / few <= 1.25,
      ),
    );
    console.log();
  });
}
