// `peek`: a filter on the body against none, and the memory of each command among large bodies.

import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { type ConfirmChannel, connect } from "amqplib";
import type { LocalBroker } from "../dev/local-broker";
import { waitFor } from "../dev/system";
import { planTopology } from "../model/plan";
import { declare, withBrokers } from "./brokers";
import { formatNumber, interleave, median, printTable, ratios, summary, verdict } from "./measure";
import { REJECTED_ONCE, runCommand } from "./movers";

const MESSAGES = 50_000;
const REPEATS = 3;
const PARKED = "billing.parked";
const [SMALL, LARGE, LARGE_BYTES] = [600, 40, 16 * 2 ** 20];
const MOST_MIB = 300;

const order = (id: number) => Buffer.from(JSON.stringify({ id, currency: "EUR", note: "x".repeat(200) }));

type Run = (args: string[]) => Promise<{ seconds: number; peakMib: number }>;

async function withParked(
  broker: LocalBroker,
  bodies: Iterable<Buffer>,
  work: (run: Run) => Promise<void>,
): Promise<void> {
  const vhost = `peek-${randomBytes(4).toString("hex")}`;
  await declare(broker, planTopology("shop", { vhost, queues: { billing: {} } }).definitions);
  const connection = await connect(broker.amqpUrl(vhost), { noDelay: true });
  const channel: ConfirmChannel = await connection.createConfirmChannel();
  let count = 0;
  for (const body of bodies) {
    channel.publish("billing.retry", "order.paid", body, { persistent: true, headers: REJECTED_ONCE });
    if (++count % 2000 === 0 || body.length === LARGE_BYTES) await channel.waitForConfirms();
  }
  await channel.waitForConfirms();
  await work(async ([name = "", ...args]) => {
    await waitFor("every message", async () => (await channel.checkQueue(PARKED)).messageCount === count);
    const start = performance.now();
    const { peakMib } = await runCommand(broker, [name, PARKED, "--vhost", vhost, ...args]);
    return { seconds: (performance.now() - start) / 1000, peakMib };
  });
  await connection.close();
  await broker.management.send("DELETE", ["vhosts", vhost]);
}

async function compareFilters(run: Run): Promise<void> {
  const filters = { "no filter": [], "--body": ["--body", "EUR"], "--field": ["--field", "currency=EUR"] };
  const speed = (args: string[]) => async () => MESSAGES / (await run(["peek", "--all", ...args])).seconds;
  const speeds = await interleave(
    REPEATS,
    Object.fromEntries(Object.entries(filters).map(([name, args]) => [name, speed(args)])),
  );
  printTable(
    ["peek --all", "Messages/s", "Ratio", "Target"],
    Object.entries(speeds).map(([name, samples]) => {
      const ratio = ratios(samples, speeds["no filter"] ?? []);
      return [name, summary(samples), summary(ratio, 2), verdict("at least 0.8", median(ratio) >= 0.8)];
    }),
  );
}

/** A large body is binary, or text in which every character must be escaped. */
function* mixed(): Generator<Buffer> {
  for (let id = 0; id < SMALL; id++) yield order(id);
  const [binary, text] = [randomBytes(LARGE_BYTES), Buffer.alloc(LARGE_BYTES, '"')];
  for (let at = 0; at < LARGE; at++) yield at % 2 === 0 ? binary : text;
}

async function measureMemory(run: Run, file: string): Promise<void> {
  const rows = [];
  for (const args of [["peek", "--all", "--save", file], ["peek", "--field", "id=7"], ["replay"]]) {
    const { peakMib } = await run(args);
    rmSync(file, { force: true });
    const title = args.filter((word) => word !== file).join(" ");
    rows.push([title, formatNumber(peakMib), verdict(`under ${MOST_MIB}`, peakMib < MOST_MIB)]);
  }
  printTable([`${LARGE} bodies of 16 MiB behind ${SMALL} small ones`, "Peak memory, MiB", "Target"], rows);
}

export function run(): Promise<void> {
  return withBrokers(1, {}, async ([broker]) => {
    await withParked(
      broker,
      Array.from({ length: MESSAGES }, (_, id) => order(id)),
      compareFilters,
    );
    await withParked(broker, mixed(), (command) => measureMemory(command, join(broker.folder, "saved.jsonl")));
  });
}
