// Visits the messages that a queue holds, removes some, and puts the rest back in their order.
//
// A message that stays is held unacknowledged until the end, or it would be delivered again. Held messages use up a
// consumer's prefetch, so the scan goes in rounds, each with a new consumer. Only their tags are kept in memory.

import { once } from "node:events";
import type { Channel, GetMessage, Message as Decoded } from "amqplib";
import { can } from "../../model/rabbitmq/capabilities";
import { quote } from "../../model/util/text";
import { BrokerError } from "../management";
import { type AmqpConnection, reasonOf } from "./connection";
import { channelLimit, exactMessage } from "./exact";
import { gather } from "./gather";
import type { AmqpMessage } from "./message";

/** The most messages that are delivered and not yet settled, and so the most that a crash can duplicate. */
export const WINDOW = 1000;
export const WINDOW_BYTES = 64 * 2 ** 20;
/** The broker searches a channel's held messages on every acknowledgement, so no channel should hold many. */
const HELD_PER_CHANNEL = WINDOW / 2;
/** After this many quiet milliseconds, ask whether another consumer has emptied the queue. */
const IDLE = 1000;
/** A quorum queue with no majority says nothing for two minutes. */
const FIRST_ANSWER_SECONDS = 10;
/** A channel holds back settlements once 32 are on their way to a quorum queue, and forgets them if it closes. */
const SAFE_BURST = 16;
/** Without `orderedRequeue` a `nack` goes through an Erlang map, which is in order only up to this size. */
const ORDERED_BATCH = 32;
/** Without `orderedRequeue`, these arguments make a consumer that is given no message. */
const NO_CREDIT = { "x-credit": { credit: { "!": "long", value: 0 }, drain: false } };

/** False passes a message over. A promise chooses it, and says in the end whether to remove it. */
export type MessageVisitor = (message: AmqpMessage) => false | Promise<boolean>;

export interface ScanOptions {
  /** Ends the scan once this many are chosen. */
  limit?: number;
  /** How many to take ahead of need, where that is less than the window. */
  ahead?: number;
  /** Ends the scan once the visits that have begun are settled. */
  signal?: AbortSignal;
  /** The queues are classic ones, whose `get` moves the expired messages on before it counts the rest. */
  isClassic?: boolean;
  /** A message that this run sent, and that has come back. Priority can put it ahead of those that the scan is for. */
  isReturned?: (message: AmqpMessage) => boolean;
  /** Counts the queue at the end, which is a look at one more message. */
  countsLeft?: boolean;
  /** Called at once when the scan fails, so that no more visits are acted on. */
  onFailure?: () => void;
  /** Called as each visit begins, with a count that includes it. */
  onVisit?: (visited: number, depth: number) => void;
}

export interface ScanResult {
  /** Ready messages at the start, less any that another consumer turned out to have taken. */
  depth: number;
  visited: number;
  chosen: number;
  removed: number;
  /** What the queue has at the end, if that was asked for and the scan did not fail. */
  left?: number;
  /** Another client was consuming as the scan began. What that one holds is not counted. */
  isShared?: boolean;
  /** Why the scan ended early. */
  failure?: Error;
}

/** One consumer's deliveries, or one `get`. */
interface ScanRound {
  lane: ScanChannel;
  held: number;
}

interface ScanChannel {
  channel: Channel;
  held: number;
  /** The last tag of each batch that one `nack` will put back, in order. */
  batchEnds: number[];
}

interface Fetched {
  lane: ScanChannel;
  got: GetMessage | false;
}

interface PendingDelivery {
  tag: number;
  round: ScanRound;
  remove?: boolean;
}

type ScanCount = Exclude<keyof ScanResult, "failure" | "left" | "isShared">;

const totalOf = (scans: QueueScan[], count: ScanCount) => scans.reduce((sum, { result }) => sum + result[count], 0);
const byTag = (deliveryTag: number) => ({ fields: { deliveryTag } }) as Decoded;

class QueueScan {
  readonly result: ScanResult = { depth: 0, visited: 0, chosen: 0, removed: 0 };
  private readonly lanes: ScanChannel[] = [];
  private readonly unsettled: PendingDelivery[] = [];
  private readonly batchSize: number;
  private bytes = 0;
  private burst = 0;
  private received = 0;
  /** Without those that came back. */
  private delivered = 0;
  private settling = false;
  private paused = false;
  private wake = (): void => undefined;
  private head?: Fetched;

  constructor(
    private readonly connection: AmqpConnection,
    private readonly queue: string,
    private readonly visit: MessageVisitor,
    private readonly options: ScanOptions,
    /** This scan and those that run beside it, which share the connection's channels and the limit. */
    private readonly scans: QueueScan[],
  ) {
    this.batchSize = can(connection.version, "orderedRequeue") ? Infinity : ORDERED_BATCH;
  }

  /** A `get` tells the depth with no right but read. It is made even for a scan that is already aborted. */
  async open(): Promise<void> {
    const timer = setTimeout(() => {
      const cause = "A quorum queue does not while most of its nodes are down: see rabbitmq-queues quorum_status";
      this.fail(new Error(`it did not answer in ${FIRST_ANSWER_SECONDS} s. ${cause}`));
      this.connection.abandon();
    }, FIRST_ANSWER_SECONDS * 1000);
    try {
      // Some brokers want more rights for this than for reading.
      const now = await this.connection.countNow(this.queue).catch(() => undefined);
      this.result.isShared = Boolean(now?.consumerCount);
      const { got } = (this.head = await this.get());
      this.result.depth = got ? got.fields.messageCount + 1 : 0;
    } finally {
      clearTimeout(timer);
    }
  }

  /** `arriving` messages were counted in an earlier queue, and have left it. Returns how many have left this one. */
  async read(arriving: number): Promise<number> {
    const expected = (this.result.depth += arriving);
    if (this.head?.got) await this.settleAlone(this.head);
    while (!this.finished()) {
      await this.consume();
      if (this.finished()) break;
      await this.settleAlone(await this.get());
    }
    return expected - this.result.depth;
  }

  /** Keeps what goes wrong as the scan's failure, and returns undefined then. */
  async attempt<T>(step: () => Promise<T>): Promise<T | undefined> {
    return step().catch((error: Error) => void this.fail(error));
  }

  private finished(): boolean {
    const { limit = Infinity, signal } = this.options;
    const { depth, visited } = this.result;
    const hasFailed = this.scans.some(({ result }) => result.failure !== undefined);
    return visited >= depth || totalOf(this.scans, "chosen") >= limit || hasFailed || signal?.aborted === true;
  }

  private fail(error: Error): void {
    const message = `Cannot read queue ${quote(this.queue)}: ${reasonOf(error)}.`;
    this.result.failure ??= error instanceof BrokerError ? error : new BrokerError("failed", message);
    this.options.onFailure?.();
    this.wake();
  }

  private async lane(): Promise<ScanChannel> {
    const last = this.lanes.at(-1);
    const exhausted = this.scans.flatMap(({ lanes }) => lanes).length >= channelLimit(this.connection.model);
    const hasRoom = last !== undefined && last.held < HELD_PER_CHANNEL && last.batchEnds.length < SAFE_BURST;
    if (last !== undefined && (hasRoom || exhausted)) return last;
    const channel = await this.connection.model.createChannel().catch(() => Promise.reject(this.connection.lost()));
    channel.on("error", (error: Error) => this.fail(error)).on("close", this.onClose);
    const lane = { channel, held: 0, batchEnds: [] };
    this.lanes.push(lane);
    return lane;
  }

  private readonly onClose = (): void => this.fail(this.connection.lost());

  private async get(): Promise<Fetched> {
    const lane = await this.lane();
    const got = await lane.channel.get(this.queue);
    this.burst = 0;
    return { lane, got };
  }

  /** So that a destination that refuses everything is found with one message in flight. */
  private async settleAlone({ lane, got }: Fetched): Promise<void> {
    if (got === false) this.result.depth = this.result.visited;
    else this.receive(got, { lane, held: 0 });
    await this.until(() => this.unsettled.length === 0);
  }

  /** Fewer where the messages are large. */
  private window(): number {
    return Math.min(WINDOW, Math.ceil(WINDOW_BYTES / (1 + this.bytes / Math.max(1, this.result.visited))));
  }

  /** No more than is likely to be needed, since each delivery is a look. That grows with what was passed over. */
  private prefetch(): number {
    const { limit = Infinity, ahead = Infinity } = this.options;
    const { depth, visited, chosen } = this.result;
    const wanted = Math.min(limit - totalOf(this.scans, "chosen"), ahead);
    return Math.min(this.window(), depth - visited, wanted + (visited - chosen));
  }

  private async consume(): Promise<void> {
    const round = { lane: await this.lane(), held: 0 };
    const { channel } = round.lane;
    const prefetch = this.prefetch();
    await channel.prefetch(prefetch);
    const { consumerTag } = await channel.consume(this.queue, (message) => {
      if (message === null) this.fail(new Error("it was deleted, its node went down, or its consumer timeout passed"));
      else this.receive(message, round);
    });

    let quiet = false;
    let seen = -1;
    const timer = setInterval(() => {
      quiet = seen === this.received && !this.connection.isFull;
      seen = this.received;
      this.wake();
    }, IDLE / 2);
    const isSpent = () => round.held * 2 > prefetch || this.window() * 2 < prefetch;
    await this.until(() => this.finished() || isSpent() || (quiet && this.unsettled.length === 0));

    // A delivery that is on its way when its consumer is cancelled goes back out of turn. So first stop making room.
    this.paused = true;
    quiet = false;
    await this.until(
      () => round.held + this.unsettled.length >= prefetch || this.delivered >= this.result.depth || quiet,
    );
    clearInterval(timer);
    await channel.cancel(consumerTag);
    this.burst = 0;
    this.paused = false;
    this.settle();
    await this.until(() => this.unsettled.length === 0);
  }

  private receive(decoded: Decoded, round: ScanRound): void {
    const delivery: PendingDelivery = { tag: decoded.fields.deliveryTag, round };
    this.unsettled.push(delivery);
    const message = exactMessage(decoded);
    const bytes = message.body.length;
    const isReturned = this.options.isReturned?.(message) === true;
    this.received++;
    if (!isReturned) this.delivered++;
    this.connection.retain(bytes);
    const decide = (remove: boolean) => {
      this.connection.release(bytes);
      delivery.remove = remove;
      if (!this.settling) gather(remove ? this.unsettled.length : 0, () => this.settle());
      this.settling = true;
    };
    if (isReturned || this.finished()) return decide(false);

    this.result.visited++;
    this.bytes += bytes;
    const refuse = (error: Error) => {
      this.result.failure ??= error;
      decide(false);
    };
    try {
      this.options.onVisit?.(totalOf(this.scans, "visited"), totalOf(this.scans, "depth"));
      const removal = this.visit(message);
      if (removal === false) decide(false);
      else {
        this.result.chosen++;
        removal.then(decide, refuse);
      }
    } catch (error) {
      refuse(error as Error);
    }
    if (this.paused || this.finished()) this.wake();
  }

  /** Settles in order of delivery, so that a run of removals takes one acknowledgement. */
  private settle(): void {
    this.settling = false;
    if (this.paused) return this.wake();
    const undecided = this.unsettled.findIndex(({ remove }) => remove === undefined);
    const decided = this.unsettled.splice(0, undecided < 0 ? Infinity : undecided);
    for (const [index, { tag, round, remove }] of decided.entries()) {
      const { lane } = round;
      if (remove) {
        this.result.removed++;
        // Acknowledging "up to here" would also remove whatever the channel holds.
        if (lane.held > 0 || !decided[index + 1]?.remove) this.acknowledge(lane, tag);
      } else this.hold(round, tag);
    }
    this.wake();
  }

  /** A batch is of one consumer, because the broker would sort a mixed one by consumer. */
  private hold(round: ScanRound, tag: number): void {
    const { lane } = round;
    if (round.held % this.batchSize !== 0) lane.batchEnds.pop();
    lane.batchEnds.push(tag);
    lane.held++;
    round.held++;
  }

  private acknowledge({ channel, held }: ScanChannel, tag: number): void {
    this.burst++;
    try {
      channel.ack(byTag(tag), held === 0);
    } catch (error) {
      this.fail(error as Error);
    }
  }

  private async until(condition: () => boolean): Promise<void> {
    while (!condition()) await new Promise<void>((resolve) => (this.wake = resolve));
  }

  async putBack(): Promise<void> {
    const last = this.lanes.at(-1);
    const isCounted = this.options.countsLeft === true && this.result.failure === undefined;
    if (last !== undefined && (isCounted || this.burst > SAFE_BURST)) {
      // The queue answers this only after the acknowledgements before it.
      const got = await last.channel.get(this.queue);
      if (got) this.hold({ lane: last, held: 0 }, got.fields.deliveryTag);
      if (isCounted)
        this.result.left = this.lanes.reduce((sum, { held }) => sum + held, got ? got.fields.messageCount : 0);
    }
    for (const lane of this.lanes) {
      for (const [index, tag] of lane.batchEnds.entries()) {
        if (this.batchSize < Infinity && index > 0 && index % SAFE_BURST === 0) await this.catchUp(lane.channel);
        lane.channel.nack(byTag(tag), true, true);
      }
      // amqplib leaves `close` unanswered if the broker closes the channel first.
      await Promise.race([once(lane.channel.off("close", this.onClose), "close"), lane.channel.close()]);
    }
  }

  /** Waits until the queue has the batches so far, or the channel would merge the next. A `get` would take one back. */
  private async catchUp(channel: Channel): Promise<void> {
    const { consumerTag } = await channel.consume(this.queue, () => undefined, { arguments: NO_CREDIT });
    await channel.cancel(consumerTag);
  }
}

/**
 * Stops at the depth that the queue had at the start, so a message that comes back is not visited again.
 *
 * Several queues are read as one, where each passes what expires in it to the next. Reading a queue lets the expired
 * messages behind its head move on, and so does putting them back. So all are measured first, in the order
 * that counts such a message once, and nothing is put back until all are read.
 */
export async function scanQueue(
  connection: AmqpConnection,
  queues: string | string[],
  visit: MessageVisitor,
  options: ScanOptions = {},
): Promise<ScanResult> {
  const scans: QueueScan[] = [];
  for (const queue of [queues].flat()) scans.push(new QueueScan(connection, queue, visit, options, scans));
  const failure = () => scans.find(({ result }) => result.failure)?.result.failure;
  const total = (count: ScanCount) => totalOf(scans, count);

  for (const scan of options.isClassic ? scans : scans.toReversed())
    if (failure() === undefined) await scan.attempt(() => scan.open());
  let arriving = 0;
  for (const scan of scans) arriving = (await scan.attempt(() => scan.read(arriving))) ?? 0;
  for (const scan of scans.toReversed()) await scan.attempt(() => scan.putBack());

  const failed = failure();
  if (failed !== undefined && total("visited") === 0) throw failed;
  const counts = {
    depth: total("depth"),
    visited: total("visited"),
    chosen: total("chosen"),
    removed: total("removed"),
    isShared: scans.some(({ result }) => result.isShared),
  };
  if (failed !== undefined) return { ...counts, failure: failed };
  return options.countsLeft
    ? { ...counts, left: scans.reduce((sum, { result }) => sum + (result.left ?? 0), 0) }
    : counts;
}
