// Sends each held message where it belongs, with a fresh set of attempts.

import { AmqpConnection } from "../client/amqp/connection";
import { Publisher } from "../client/amqp/publisher";
import type { BrokerTarget } from "../client/broker-target";
import { readUser } from "../client/rights";
import { Destinations, type Redirection } from "../model/held/destinations";
import type { Grouped } from "../model/held/tally";
import { HeldQueue, type HeldQueueOptions, type HeldQueueResult, requireObject } from "./held-queue";
import { Mover, type SentGroup, type StayReason } from "./mover";

/** With a rate, no message is taken more than this many seconds before its turn. */
const SECONDS_AHEAD = 2;

export interface ReplayOptions extends HeldQueueOptions, Omit<Redirection, "isFromFile"> {
  limit?: number;
  /** Messages a second. */
  rate?: number;
  /** A file of messages that were saved from the queue. Both stay as they are. */
  fromFile?: string;
  dryRun?: boolean;
}

export interface ReplayResult extends HeldQueueResult {
  /** Nothing was sent, and the counts are of what would be. */
  dryRun: boolean;
  moved: number;
  left: number;
  sent: Grouped<SentGroup>;
  stayed: Grouped<{ reason: StayReason }>;
}

/** With no publisher it is a dry run. */
async function move(
  queue: HeldQueue,
  destinations: Destinations,
  { limit, rate = Infinity, signal: aborted }: ReplayOptions,
  publisher?: Publisher,
): Promise<ReplayResult> {
  const signal = AbortSignal.any([aborted, publisher?.stopped].filter((source) => source !== undefined));
  const mover = new Mover(destinations, publisher, signal, rate);
  const bounds = { limit, ahead: Math.ceil(rate * SECONDS_AHEAD), signal };
  const { depth, chosen, removed, stopped } = await queue.scan(
    (message) => queue.selects(message) && mover.move(message),
    bounds,
  );
  const dryRun = publisher === undefined;
  const moved = dryRun ? chosen : removed;
  return {
    ...queue.identity,
    dryRun,
    moved,
    left: depth - moved,
    sent: mover.sent.grouped(),
    stayed: mover.stayed.grouped(),
    // To the scan, a publisher that stops is one more abort.
    stopped: stopped?.code === "aborted" ? (publisher?.stopReason ?? stopped) : stopped,
  };
}

export async function replay(target: BrokerTarget, name: string, options: ReplayOptions = {}): Promise<ReplayResult> {
  const { toExchange, toQueue, fromFile } = options;
  const queue = await HeldQueue.find(target, name, options, fromFile);
  const { router, origins } = queue;
  if (toExchange !== undefined) requireObject(router.index, "exchange", toExchange);
  if (toQueue !== undefined) requireObject(router.index, "queue", toQueue);
  const redirection = { ...options, isFromFile: fromFile !== undefined };
  const destinations = new Destinations(router, origins, redirection, await readUser(target.management));

  if (options.dryRun) return move(queue, destinations, { ...options, rate: undefined });
  return AmqpConnection.use(queue.amqp, async (connection) =>
    move(queue, destinations, options, await Publisher.open(connection)),
  );
}
