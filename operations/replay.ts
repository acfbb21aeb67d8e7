// Sends each held message where it belongs, with a fresh set of attempts.

import { AmqpConnection } from "../client/amqp/connection";
import type { AmqpMessage } from "../client/amqp/message";
import { Publisher } from "../client/amqp/publisher";
import { Stamp } from "../client/amqp/stamp";
import type { BrokerTarget } from "../client/broker-target";
import { readUser } from "../client/rights";
import { Destinations, type Redirection } from "../model/held/destinations";
import type { MessageFilter } from "../model/held/selection";
import type { Grouped } from "../model/held/tally";
import { HeldQueue, type HeldQueueOptions, type HeldQueueResult, type Remainder, requireObject } from "./held-queue";
import { Mover, type SentGroup, type StayReason } from "./mover";
import type { StopReason } from "./operation";
import { Room } from "./room";
import { RouteWatch } from "./route-watch";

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

export interface ReplayResult extends HeldQueueResult, Remainder {
  /** Nothing was sent, and the counts are of what would be. */
  dryRun: boolean;
  /** In their destination, and no longer in the queue. */
  moved: number;
  /** In their destination, and not removed from the queue: they came from a file, or reading failed first. */
  copied?: number;
  /** Sent, and back in the queue since their route had gone. */
  cameBack?: number;
  sent: Grouped<SentGroup>;
  stayed: Grouped<{ reason: StayReason }>;
}

/** For a run that sends something other than what it reads. */
export interface Substitution {
  filter: MessageFilter;
  replace(message: AmqpMessage): AmqpMessage;
}

const groupsOf = ({ sent, stayed }: Mover) => ({ sent: sent.grouped(), stayed: stayed.grouped() });

async function rehearse(
  queue: HeldQueue,
  destinations: Destinations,
  { limit }: ReplayOptions,
  instead?: Substitution,
): Promise<ReplayResult> {
  const mover = new Mover(destinations);
  const visit = (message: AmqpMessage) => mover.move(instead?.replace(message) ?? message);
  const { chosen, report, remainder } = await queue.scan(visit, { limit, filter: instead?.filter });
  return { ...report, dryRun: true, moved: chosen, left: remainder.left - chosen, ...groupsOf(mover) };
}

async function move(
  queue: HeldQueue,
  destinations: Destinations,
  { limit, rate = Infinity, signal: aborted, fromFile }: ReplayOptions,
  publisher: Publisher,
  instead?: Substitution,
): Promise<ReplayResult> {
  const stopper = new AbortController();
  const stop = (reason: StopReason) => stopper.abort(reason);
  const signal = AbortSignal.any([stopper.signal, publisher.stopped, ...(aborted ? [aborted] : [])]);
  const stamp = new Stamp(queue.origins);
  const mover = new Mover(destinations, { publisher, stamp, room: new Room(queue, stop, signal), signal, rate });
  const watch = new RouteWatch(queue, destinations.reliedOn, stop);
  const { removed, report, remainder } = await queue
    .scan((message) => mover.move(instead?.replace(message) ?? message), {
      limit,
      filter: instead?.filter,
      ahead: Math.ceil(rate * SECONDS_AHEAD),
      signal,
      isReturned: (message) => stamp.isOn(message),
      countsLeft: true,
      onFailure: () => stop({ code: "aborted" }),
    })
    .finally(() => watch.end());

  // To the scan, every reason but its own is one more abort.
  const own = stopper.signal.reason as StopReason | undefined;
  const stopped =
    report.stopped?.code === "aborted" ? (publisher.stopReason ?? own ?? report.stopped) : (report.stopped ?? own);
  const result: ReplayResult = { ...report, dryRun: false, moved: removed, ...remainder, ...groupsOf(mover), stopped };
  if (mover.confirmed > removed) result.copied = mover.confirmed - removed;
  if (stopped?.code !== "route-changed" || fromFile !== undefined) return result;

  let cameBack = 0;
  const { depth } = await queue.scan((message) => ((cameBack += Number(stamp.isOn(message))), false), { filter: {} });
  return { ...result, moved: removed - cameBack, left: depth, arrived: undefined, cameBack };
}

/** Also what `mend` ends with. */
export async function replayFrom(
  queue: HeldQueue,
  options: ReplayOptions,
  instead?: Substitution,
): Promise<ReplayResult> {
  const { toExchange, toQueue, fromFile } = options;
  const { router, origins } = queue;
  if (toExchange !== undefined) requireObject(router.index, "exchange", toExchange);
  if (toQueue !== undefined) requireObject(router.index, "queue", toQueue);
  const redirection = { ...options, isFromFile: fromFile !== undefined };
  const destinations = new Destinations(router, origins, redirection, await readUser(queue.management));

  if (options.dryRun) return rehearse(queue, destinations, options, instead);
  return AmqpConnection.use(queue.amqp, async (connection) =>
    move(queue, destinations, options, await Publisher.open(connection), instead),
  );
}

export async function replay(target: BrokerTarget, name: string, options: ReplayOptions = {}): Promise<ReplayResult> {
  const queue = await HeldQueue.find(target, name, options, options.fromFile);
  const result = await replayFrom(queue, options);
  if (options.fromFile === undefined) return result;
  const left = await queue.depth();
  return {
    ...result,
    moved: 0,
    copied: result.moved,
    left: left ?? 0,
    ...(left === undefined && { isUncertain: true }),
  };
}
