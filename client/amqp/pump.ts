// Moves whatever a queue has, or gets, to an exchange. A message leaves only once its copy is confirmed.
// Unlike a scan it keeps a consumer, and so also gets what another consumer puts back.

import { once } from "node:events";
import type { Channel, Message as Decoded } from "amqplib";
import { COUNTS_OF_LOOKS } from "../../model/held/held-message";
import { type AmqpConnection, reasonOf } from "./connection";
import { exactMessage } from "./exact";
import { gather } from "./gather";
import type { AmqpMessage } from "./message";
import { Publisher, type PublishStop } from "./publisher";
import { WINDOW, WINDOW_BYTES } from "./scan-queue";

/** Until the size of the messages is known. */
const FIRST_WINDOW = 4;
/** Ahead of the queue's own consumers, one of which may put a message back for ever. */
const PRIORITY = { "x-priority": 1_000_000 };
const NOT_CARRIED = new Set(COUNTS_OF_LOOKS);
const ACCESS_REFUSED = 403;

export type PumpFault = PublishStop | { code: "too-large" } | { code: "read-failed"; detail: string };

/** The reader and the writer are two connections, since a blocked one takes no acknowledgements either. */
export interface Connections {
  reader: AmqpConnection;
  writer: AmqpConnection;
}

interface InFlight {
  message: Decoded;
  outcome?: "sent" | "stays";
}

export class Pump<Objection> {
  moved = 0;
  /** By `performance.now()`. */
  lastMovedAt = 0;
  /** Why it takes no more. */
  fault?: PumpFault | Objection;
  /** Another consumer has the queue to itself. */
  isShutOut = false;
  private readonly inFlight: InFlight[] = [];
  private readonly pending = new Set<Promise<void>>();
  private consumer?: { tag: string; window: number };
  private largest = 0;
  private isSettling = false;
  private isClosed = false;

  private constructor(
    private readonly reader: AmqpConnection,
    private readonly channel: Channel,
    private readonly publisher: Publisher,
    private readonly route: { queue: string; exchange: string },
    private readonly objectionTo: (message: AmqpMessage) => Objection | undefined,
  ) {}

  /** A message that `objectionTo` has something against stays, and ends the pump. */
  static async open<Objection>(
    { reader, writer }: Connections,
    route: { queue: string; exchange: string },
    objectionTo: (message: AmqpMessage) => Objection | undefined,
  ): Promise<Pump<Objection>> {
    const publisher = await Publisher.open(writer).catch(() => Promise.reject(writer.lost()));
    const channel = await reader.model.createChannel().catch(() => Promise.reject(reader.lost()));
    const pump = new Pump(reader, channel, publisher, route, objectionTo);
    channel.on("error", (error: Error & { code?: number }) => {
      pump.isShutOut = error.code === ACCESS_REFUSED && error.message.includes("exclusive use");
      pump.fault ??= { code: "read-failed", detail: reasonOf(error) };
    });
    channel.on("close", () => {
      pump.isClosed = true;
      pump.fault ??= { code: "connection-lost", detail: reader.lost().message };
    });
    return pump;
  }

  get isIdle(): boolean {
    return this.inFlight.length === 0;
  }

  /** Call it often: it starts the consumer, and fits its window to the largest message so far. */
  async tend(): Promise<void> {
    const window = this.largest === 0 ? FIRST_WINDOW : Math.min(WINDOW, Math.ceil(WINDOW_BYTES / this.largest));
    const { consumer } = this;
    if (this.fault !== undefined || (consumer && window * 2 > consumer.window && window < consumer.window * 2)) return;
    await this.attempt(async () => {
      if (consumer) await this.channel.cancel(consumer.tag);
      await this.channel.prefetch(window);
      const { consumerTag } = await this.channel.consume(this.route.queue, (message) => this.receive(message), {
        arguments: PRIORITY,
      });
      this.consumer = { tag: consumerTag, window };
    });
  }

  /** The messages that no consumer holds, as of now. */
  async ready(): Promise<number | undefined> {
    return (await this.attempt(() => this.channel.checkQueue(this.route.queue)))?.messageCount;
  }

  /** Waits for the confirms that are due. What was not moved goes back to the queue. */
  async close(): Promise<void> {
    const { fault, consumer } = this;
    // One last acknowledgement: a channel that closes forgets any that it is holding back.
    this.isSettling = true;
    if (consumer) await this.attempt(() => this.channel.cancel(consumer.tag));
    while (this.pending.size > 0) await Promise.all(this.pending);
    this.settle();
    this.isSettling = true;
    for (const { message, outcome } of this.inFlight.splice(0)) if (outcome === "sent") this.acknowledge(message, 1);
    await this.ready();
    const met = fault ?? this.fault;
    if (!this.isClosed) await Promise.race([once(this.channel, "close"), this.channel.close()]).catch(() => undefined);
    await this.publisher.close();
    this.fault = met;
  }

  /** The channel's own events give the cause. */
  private async attempt<T>(step: () => Promise<T>): Promise<T | undefined> {
    return this.isClosed ? undefined : step().catch(() => undefined);
  }

  private receive(decoded: Decoded | null): void {
    if (decoded === null)
      return void (this.fault ??= { code: "read-failed", detail: "it was deleted, or its node went down" });
    const entry: InFlight = { message: { fields: { deliveryTag: decoded.fields.deliveryTag } } as Decoded };
    this.inFlight.push(entry);
    const message = exactMessage(decoded);
    this.largest = Math.max(this.largest, message.body.length, 1);
    this.fault ??= this.objectionTo(message);
    if (this.fault !== undefined) return void (entry.outcome = "stays");

    const properties = message.propertiesWith(NOT_CARRIED, undefined, true);
    const bytes = message.body.length;
    this.reader.retain(bytes);
    const sending = this.publisher
      .send({ exchange: this.route.exchange, key: message.keyBytes, properties, body: message.body })
      .then((outcome) => {
        this.pending.delete(sending);
        this.reader.release(bytes);
        entry.outcome = outcome === "sent" ? "sent" : "stays";
        if (outcome !== "sent") this.fault ??= this.publisher.stopReason ?? { code: "too-large" };
        if (!this.isSettling) gather(this.inFlight.length, () => this.settle());
        this.isSettling = true;
      });
    this.pending.add(sending);
  }

  /** In order of delivery, so that a run of them takes one acknowledgement. */
  private settle(): void {
    this.isSettling = false;
    const firstUnsent = this.inFlight.findIndex(({ outcome }) => outcome !== "sent");
    const sent = this.inFlight.splice(0, firstUnsent < 0 ? Infinity : firstUnsent);
    const last = sent.at(-1);
    if (last !== undefined) this.acknowledge(last.message, sent.length);
  }

  private acknowledge(message: Decoded, count: number): void {
    try {
      this.channel.ack(message, count > 1);
      this.moved += count;
      this.lastMovedAt = performance.now();
    } catch {
      // The channel has closed, so the broker has put them back.
    }
  }
}
