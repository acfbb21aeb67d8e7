// What the patterns cost on a broker: publishes, retries per second, and the lateness of a retry.

import { setTimeout as sleep } from "node:timers/promises";
import { type ChannelModel, connect } from "amqplib";
import { findDefaultRabbitmq, PLUGIN_SERIES } from "../dev/find-rabbitmq";
import type { LocalBroker } from "../dev/local-broker";
import { say, waitFor } from "../dev/system";
import { can, seriesOf } from "../model/rabbitmq/capabilities";
import { declare, withBrokers } from "./brokers";
import {
  BARE,
  CHAIN,
  type Contender,
  DELAY,
  KEY,
  LOSSY_TTL_QUEUE,
  PLUGIN,
  REQUEUE,
  RETRIES,
  RETRY,
  RETRY_BY_POLICY,
  TTL_QUEUE,
} from "./contenders";
import { formatNumber, interleave, median, percentile, printTable, ratios, summary, verdict } from "./measure";
import type { Handler } from "./traffic";

const BODY_BYTES = 256;
/** Both the most unconfirmed publishes and the consumer's prefetch. */
const WINDOW = 500;
const PUBLISHES = { messages: 20_000, repeats: 16, target: 0.97 };
const RETRY_RATE = { messages: 4000, repeats: 5, target: 1 };
const OTHER_WAYS = { repeats: 9, byPolicy: 0.95, requeue: 1.5 };
const LATENESS = { messages: 40, interval: 70, repeats: 5, target: 50 };

const OURS = "WorkQueue with retry";
const THE_PLUGIN = "Republish to the plugin";

type Workload<T> = (connection: ChannelModel, fail: Handler) => Promise<T>;

export async function run(): Promise<void> {
  const delayedPlugin = process.env.RABBITMQ_TOPOLOGY_DELAYED_PLUGIN;
  const hasPlugin = Boolean(delayedPlugin) && seriesOf((await findDefaultRabbitmq()).version) === PLUGIN_SERIES;
  const plugin = hasPlugin ? { [THE_PLUGIN]: PLUGIN } : undefined;
  if (!hasPlugin) {
    say(
      `The plugin is left out. It needs RABBITMQ_TOPOLOGY_SERIES=${PLUGIN_SERIES}, and its .ez file in RABBITMQ_TOPOLOGY_DELAYED_PLUGIN.`,
    );
  }

  await withBrokers(1, hasPlugin ? { delayedPlugin } : {}, async ([broker]) => {
    console.log(`RabbitMQ ${broker.version}, one node. Each figure is a median, with its range.\n`);

    const bare = { "Bare exchange and quorum queue": BARE };
    const publishes = await compare(broker, PUBLISHES.repeats, publishRate, { [OURS]: RETRY, ...bare });
    printRates("Confirmed publishes", publishes, PUBLISHES.target, Object.keys(bare));

    const rivals = { "Republish to a quorum TTL queue": TTL_QUEUE, ...plugin };
    const retries = await compare(broker, RETRY_RATE.repeats, retryRate, {
      [OURS]: RETRY,
      ...rivals,
      "Republish to a quorum TTL queue, default dead-lettering": LOSSY_TTL_QUEUE,
      "Republish to a RedeliveryChain": CHAIN,
    });
    printRates("Retries", retries, RETRY_RATE.target, Object.keys(rivals));

    printLateness(await compare(broker, LATENESS.repeats, lateness, { [OURS]: RETRY, ...plugin }));
  });
}

/** The other ways to retry, each beside the one that it stands in for. */
export function runRetries(): Promise<void> {
  const [byPolicy, requeue, republishing] = ["Retry by policy", "retry.requeue", "Republish to a quorum TTL queue"];
  return withBrokers(1, {}, async ([broker]) => {
    const hasRequeue = can(broker.version, "quorumConsumerSettings");
    const samples = await compare(broker, OTHER_WAYS.repeats, retryRate, {
      [byPolicy]: RETRY_BY_POLICY,
      [OURS]: RETRY,
      ...(hasRequeue && { [requeue]: REQUEUE, [republishing]: TTL_QUEUE }),
    });
    const pair = (...names: string[]) => Object.fromEntries(names.map((name) => [name, samples[name] ?? []]));
    printRates("Retries", pair(byPolicy, OURS), OTHER_WAYS.byPolicy, [OURS], byPolicy);
    if (hasRequeue) printRates("Retries", pair(requeue, republishing), OTHER_WAYS.requeue, [republishing], requeue);
    else say(`retry.requeue is left out: RabbitMQ ${broker.version} does not have it.`);
  });
}

/** Each sample has a new vhost, so that none inherits another's Raft log. */
function compare<T>(broker: LocalBroker, repeats: number, workload: Workload<T>, field: Record<string, Contender>) {
  const sample = async ({ definitions, fail }: Contender) => {
    const vhost = "bench";
    await declare(broker, { ...definitions, vhost });
    const connection = await connect(broker.amqpUrl(vhost), { noDelay: true });
    const result = await workload(connection, fail);
    await connection.close();
    await broker.management.send("DELETE", ["vhosts", vhost]);
    return result;
  };
  const entries = Object.entries(field).map(([name, contender]) => [name, () => sample(contender)] as const);
  return interleave(repeats, Object.fromEntries(entries));
}

/** Publishes numbered messages, `window` at a time, each `pause` after a confirm. */
async function publish(connection: ChannelModel, count: number, window = WINDOW, pause = 0): Promise<void> {
  const channel = await connection.createConfirmChannel();
  let sent = 0;
  const lane = async () => {
    while (sent < count) {
      const body = Buffer.alloc(BODY_BYTES);
      body.writeUInt32BE(sent++);
      await new Promise<void>((resolve, reject) =>
        channel.publish("jobs", KEY, body, { persistent: true }, (error: Error | null) =>
          error ? reject(error) : resolve(),
        ),
      );
      if (pause > 0) await sleep(pause);
    }
  };
  await Promise.all(Array.from({ length: window }, lane));
}

/** Fails each message `RETRIES` times, then acknowledges it. Returns the times of each one's deliveries. */
async function failThenAccept(connection: ChannelModel, fail: Handler, count: number): Promise<number[][]> {
  const channel = await connection.createConfirmChannel();
  const deliveries = Array.from({ length: count }, (): number[] => []);
  let accepted = 0;
  await channel.prefetch(WINDOW);
  await channel.consume("work", (message) => {
    if (message === null) return;
    const times = deliveries[message.content.readUInt32BE()] ?? [];
    if (times.push(performance.now()) <= RETRIES) return fail(channel, message);
    channel.ack(message);
    if (times.length === RETRIES + 1) accepted++;
  });
  await waitFor("every message's last delivery", () => accepted === count, 120_000);
  return deliveries;
}

const publishRate: Workload<number> = async (connection) => {
  const start = performance.now();
  await publish(connection, PUBLISHES.messages);
  const seconds = (performance.now() - start) / 1000;
  const { messageCount } = await (await connection.createChannel()).checkQueue("work");
  if (messageCount !== PUBLISHES.messages) throw new Error(`Only ${messageCount} messages reached the queue.`);
  return messageCount / seconds;
};

const retryRate: Workload<number> = async (connection, fail) => {
  await publish(connection, RETRY_RATE.messages);
  const times = (await failThenAccept(connection, fail, RETRY_RATE.messages)).flat();
  const seconds = (percentile(times, 1) - percentile(times, 0)) / 1000;
  return (RETRY_RATE.messages * RETRIES) / seconds;
};

const lateness: Workload<number[]> = async (connection, fail) => {
  const [deliveries] = await Promise.all([
    failThenAccept(connection, fail, LATENESS.messages),
    publish(connection, LATENESS.messages, 1, LATENESS.interval),
  ]);
  return deliveries.flatMap((times) => times.slice(1).map((time, index) => time - (times[index] ?? NaN) - DELAY));
};

function printRates(
  work: string,
  samples: Record<string, number[]>,
  target: number,
  heldTo: string[],
  ours = OURS,
): void {
  const rows = Object.entries(samples).map(([name, rates]) => {
    if (name === ours) return [name, summary(rates)];
    const ratio = ratios(samples[ours] ?? [], rates);
    const judged = heldTo.includes(name) ? verdict(`at least ${target}×`, median(ratio) >= target) : "";
    return [name, summary(rates), summary(ratio, 2), judged];
  });
  printTable([work, "Per second", `${ours} ÷ this`, "Target"], rows);
}

function printLateness(samples: Record<string, number[][]>): void {
  const rows = Object.entries(samples).map(([name, repeats]) => {
    const all = repeats.flat();
    const p99 = percentile(all, 0.99);
    const judged = name === OURS ? verdict(`p99 under ${LATENESS.target} ms`, p99 < LATENESS.target) : "";
    return [name, formatNumber(all.length), summary(all, 1), formatNumber(p99, 1), judged];
  });
  printTable(["Lateness", "Retries", "Milliseconds", "p99", "Target"], rows);
}
