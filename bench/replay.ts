// `replay` against a shovel that acknowledges on confirm, from the same parked queue to the same exchange.

import { randomBytes } from "node:crypto";
import { connect } from "amqplib";
import type { LocalBroker } from "../dev/local-broker";
import { waitFor } from "../dev/system";
import { planTopology } from "../model/plan";
import { declare, withBrokers } from "./brokers";
import { formatNumber, interleave, median, printTable, ratios, summary, verdict } from "./measure";
import { BODY, fill, REJECTED_ONCE, runCommand, startShovel } from "./movers";

const MESSAGES = 100_000;
const MANY = 10 * MESSAGES;
const REPEATS = 7;
const TIMEOUT = 1_800_000;
const [WORK, PARKED] = ["billing", "billing.parked"];

interface ReplayRun {
  perSecond: number;
  peakMib?: number;
}

/** Moves everything that is parked, and returns its peak memory if it has a process of its own. */
type Move = (broker: LocalBroker, vhost: string) => Promise<number | undefined>;

/** Its start-up counts against it. */
const replay: Move = async (broker, vhost) => (await runCommand(broker, ["replay", PARKED, "--vhost", vhost])).peakMib;

const shovel: Move = (broker, vhost) => startShovel(broker, vhost, PARKED, "billing.replay").then(() => undefined);

async function measure(broker: LocalBroker, count: number, move: Move): Promise<ReplayRun> {
  const vhost = `replay-${randomBytes(4).toString("hex")}`;
  await declare(broker, planTopology("shop", { vhost, queues: { [WORK]: {} } }).definitions);
  const connection = await connect(broker.amqpUrl(vhost), { noDelay: true });
  const channel = await connection.on("error", () => undefined).createConfirmChannel();
  const depth = async (queue: string) => (await channel.checkQueue(queue)).messageCount;
  await fill(channel, "billing.retry", count, REJECTED_ONCE);

  const start = performance.now();
  const [peakMib] = await Promise.all([
    move(broker, vhost),
    waitFor("every message to arrive", async () => (await depth(WORK)) >= count, TIMEOUT),
  ]);
  const seconds = (performance.now() - start) / 1000;

  const [arrived, left] = [await depth(WORK), await depth(PARKED)];
  if (arrived !== count || left !== 0)
    throw new Error(`Of ${count} messages, ${arrived} arrived and ${left} are left.`);
  await connection.close();
  await broker.management.send("DELETE", ["vhosts", vhost]);
  return { perSecond: count / seconds, peakMib };
}

export function run(): Promise<void> {
  return withBrokers(1, {}, async ([broker]) => {
    console.log(`Replay of ${formatNumber(MESSAGES)} parked messages of ${BODY.length} bytes, ${REPEATS} rounds\n`);
    const { ours = [], theirs = [] } = await interleave(REPEATS, {
      ours: () => measure(broker, MESSAGES, replay),
      theirs: () => measure(broker, MESSAGES, shovel),
    });
    const many = await measure(broker, MANY, replay);
    const manyShovelled = await measure(broker, MANY, shovel);

    const speeds = (samples: ReplayRun[]) => samples.map(({ perSecond }) => perSecond);
    const peaks = (samples: ReplayRun[]) => samples.map(({ peakMib }) => peakMib ?? NaN);
    printTable(
      ["Mover", "Messages", "Messages/s", "Peak memory, MiB"],
      [
        ["Shovel, on-confirm", formatNumber(MESSAGES), summary(speeds(theirs)), "in the broker"],
        ["replay", formatNumber(MESSAGES), summary(speeds(ours)), summary(peaks(ours))],
        ["Shovel, one run", formatNumber(MANY), formatNumber(manyShovelled.perSecond), "in the broker"],
        ["replay, one run", formatNumber(MANY), formatNumber(many.perSecond), formatNumber(median(peaks([many])))],
      ],
    );
    const speed = ratios(speeds(ours), speeds(theirs));
    const growth = median(peaks([many])) / median(peaks(ours));
    console.log(`Speed ${summary(speed, 2)} times the shovel's`);
    console.log(
      verdict(`Memory ${formatNumber(growth, 2)} times at ten times the messages; target 1.25 or less`, growth <= 1.25),
    );
    console.log();
  });
}
