// A confirmed publisher of numbered messages, and a consumer that fails every delivery. Both outlive a broker's crash.
//
//   const traffic = new Traffic({ brokers: [broker], vhost, exchange: "orders", key: "paid", queue: "billing" });
//   await traffic.flow(100);
//   await changeSomething();
//   await traffic.flow(100);
//   const { lost, unexpected, duplicated } = await traffic.drain(["billing.parked", "shop.unroutable"]);

import { setTimeout as sleep } from "node:timers/promises";
import { type ConfirmChannel, connect, type Message } from "amqplib";
import type { LocalBroker } from "../dev/local-broker";
import { waitFor } from "../dev/system";
import type { RedeliveryOutputs } from "../model/declaration/outputs";
import { type Counts, Ledger } from "./ledger";

export type { Counts };

/** What a consumer does with a delivery. */
export type Handler = (channel: ConfirmChannel, message: Message) => void;

export const reject: Handler = (channel, message) => channel.reject(message, false);

/** Holds each delivery for a while, and then puts it back. */
export function holdAndRequeue(hold: { milliseconds: number }): Handler {
  return (channel, message) =>
    void sleep(hold.milliseconds)
      .then(() => channel.nack(message, false, true))
      // The channel has closed, so the broker has put the message back.
      .catch(() => undefined);
}

/** Sends a copy to a redelivery chain, with every header that it came with, and acknowledges once that is confirmed. */
export function republish(
  { delayedExchange, countHeader }: Pick<RedeliveryOutputs, "delayedExchange" | "countHeader">,
  delay: number,
): Handler {
  return (channel, message) => {
    const received = message.properties.headers ?? {};
    const headers = { ...received, [countHeader]: Number(received[countHeader] ?? 0) + 1, "x-delay": delay };
    const options = { persistent: true, headers };
    channel.publish(delayedExchange, message.fields.routingKey, message.content, options, (error) => {
      try {
        if (error) channel.reject(message, true);
        else channel.ack(message);
      } catch {
        // The channel has closed, so the broker has put the message back.
      }
    });
  };
}

export interface Route {
  exchange: string;
  key: string;
  headers?: Record<string, unknown>;
  /** What `losses` counts its messages under. */
  label?: string;
}

export interface TrafficOptions {
  /** One broker, or the nodes of a cluster. Clients use the first that answers. */
  brokers: LocalBroker[];
  /** Groups of those nodes, each of which gets a publisher and a consumer of its own. Default: one, of them all. */
  sides?: LocalBroker[][];
  vhost: string;
  /** Without it nothing is published until `routes` is set. */
  exchange?: string;
  key?: string;
  /** The queue whose deliveries fail. `failIn` adds others. */
  queue?: string;
  /** Default: `reject`. */
  fail?: Handler;
  /** The publisher pauses once this many are confirmed. Default: 50,000. */
  messages?: number;
  /** At most. Default: 100. */
  perSecond?: number;
}

/** The clients of one group of nodes. */
export interface Side {
  brokers: LocalBroker[];
  confirmed: number;
  unconfirmed: number;
}

const LIFETIME = 30 * 60_000;
const PUBLISH_INTERVAL = 20;
const MOST_UNCONFIRMED = 500;
const PREFETCH = 200;
/** A dead letter that its target did not confirm is sent again after 180 s, and that can happen twice. */
const PATIENCE = 480_000;
/** Depths in the management API are seconds old, so "empty" must hold for a while, and longer to call a message lost. */
const QUIET = { whenAllFound: 6000, whenSomeMissing: 15_000 };

export class Traffic {
  /** Failed deliveries so far. */
  deliveries = 0;
  /** The publisher pauses once this many are confirmed. Raise it to go on. */
  messages: number;
  perSecond: number;
  /** Published to in turn. */
  routes: Route[];
  readonly sides: Side[];

  private readonly ledger = new Ledger();
  private readonly clients: Promise<void>[] = [];
  private readonly deadline = Date.now() + LIFETIME;
  private closed = false;
  private published = 0;
  private lastActivity = Date.now();
  private lastError = "none";

  /** Starts publishing and consuming at once. */
  constructor(private readonly options: TrafficOptions) {
    const { exchange, key = "", queue, messages = 50_000, sides = [options.brokers] } = options;
    this.messages = messages;
    this.perSecond = options.perSecond ?? 100;
    this.routes = exchange === undefined ? [] : [{ exchange, key }];
    this.sides = sides.map((brokers) => ({ brokers, confirmed: 0, unconfirmed: 0 }));
    for (const side of this.sides)
      this.keepConnected(side.brokers, (channel, isOpen) => this.publish(side, channel, isOpen));
    if (queue !== undefined) this.failIn(queue);
  }

  /** Starts failing the deliveries of a queue. */
  failIn(queue: string): void {
    const { fail = reject } = this.options;
    for (const { brokers } of this.sides) {
      this.consume(brokers, queue, (channel, message) => {
        this.deliveries++;
        fail(channel, message);
      });
    }
  }

  /** After `drain`: the lost messages, by the labels of their routes. */
  losses(): Map<string, number> {
    return this.ledger.losses();
  }

  get confirmed(): number {
    return this.ledger.confirmed;
  }

  /** Waits until `count` more messages are confirmed, and as many more deliveries have failed. */
  async flow(count: number): Promise<void> {
    const [confirmed, deliveries] = [this.confirmed + count, this.deliveries + count];
    await this.until(`${count} more messages`, () => this.confirmed >= confirmed && this.deliveries >= deliveries);
  }

  /** Like `waitFor`, with time for a broker to recover, and with the clients' last error if it gives up. */
  async until(what: string, probe: () => boolean | Promise<boolean>): Promise<void> {
    await waitFor(what, probe, PATIENCE).catch((error: Error) => {
      throw new Error(`${error.message} The last error that a client met: ${this.lastError}`);
    });
  }

  async stopPublishing(): Promise<void> {
    this.messages = 0;
    await this.until("the last confirms", () => this.sides.every(({ unconfirmed }) => unconfirmed === 0));
  }

  /**
   * Stops publishing, takes everything that reaches the queues in `ends`, and closes once the vhost's queues are all
   * empty, apart from those in `ignored`. Nothing is taken before this, so messages must also survive where they ended.
   */
  async drain(ends: string[], ignored: string[] = []): Promise<Counts> {
    try {
      await this.stopPublishing();
      for (const end of ends) {
        this.consume(this.options.brokers, end, (channel, message) => {
          this.ledger.find(message.content.toString(), end);
          channel.ack(message);
        });
      }
      await this.waitUntilEmpty(ignored);
      return this.ledger.counts();
    } finally {
      await this.close();
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all(this.clients);
  }

  private async waitUntilEmpty(ignored: string[]): Promise<void> {
    let busy: string[] = [];
    let lastBusy = Date.now();
    await this.until("the queues to empty", async () => {
      await sleep(500);
      busy = (await this.busyQueues()).filter((name) => !ignored.includes(name));
      if (busy.length > 0) lastBusy = Date.now();
      if (this.ledger.counts().lost > 0)
        return Date.now() - Math.max(lastBusy, this.lastActivity) > QUIET.whenSomeMissing;
      return busy.length === 0 && Date.now() - this.lastActivity > QUIET.whenAllFound;
    }).catch((error: Error) => {
      throw new Error(`${error.message}\nNot empty: ${busy.join(", ")}\n${JSON.stringify(this.ledger.counts())}`);
    });
  }

  /** `messages` includes dead letters that are held. A queue that has not reported it yet counts as busy. */
  private async busyQueues(): Promise<string[]> {
    const { brokers, vhost } = this.options;
    const queues = await Promise.any(
      brokers.map(({ management }) => management.get<{ name: string; messages?: number }[]>(["queues", vhost])),
    );
    return queues.filter(({ messages }) => messages !== 0).map(({ name }) => name);
  }

  private async publish(side: Side, channel: ConfirmChannel, isOpen: () => boolean): Promise<void> {
    while (isOpen()) {
      const perSecond = this.perSecond / this.sides.length;
      const batch = Math.ceil((perSecond * PUBLISH_INTERVAL) / 1000);
      // Only its own unconfirmed messages hold a side up, or one that is cut off would stop the others.
      const room = Math.min(MOST_UNCONFIRMED, this.messages - this.confirmed) - side.unconfirmed;
      for (let left = Math.min(batch, room); left > 0; left--) {
        const route = this.routes[this.published++ % this.routes.length];
        if (route === undefined) break;
        const body = this.ledger.issue(route.label);
        channel.publish(
          route.exchange,
          route.key,
          Buffer.from(body),
          { persistent: true, headers: route.headers },
          (error) => {
            side.unconfirmed--;
            if (error) return;
            side.confirmed++;
            this.ledger.confirm(body);
          },
        );
        side.unconfirmed++;
      }
      await sleep((1000 * batch) / perSecond);
    }
  }

  private consume(brokers: LocalBroker[], queue: string, handle: Handler): void {
    this.keepConnected(brokers, async (channel, isOpen) => {
      let cancelled = false;
      await channel.prefetch(PREFETCH);
      await channel.consume(queue, (message) => {
        this.lastActivity = Date.now();
        if (message === null) cancelled = true;
        else if (isOpen()) handle(channel, message);
      });
      while (isOpen() && !cancelled) await sleep(100);
    });
  }

  /** Runs `client` on a new connection each time it ends, until the traffic is closed. */
  private keepConnected(
    brokers: LocalBroker[],
    client: (channel: ConfirmChannel, isOpen: () => boolean) => Promise<void>,
  ): void {
    const { vhost } = this.options;
    const running = () => !this.closed && Date.now() < this.deadline;
    const note = (error: Error) => void (this.lastError = error.message);

    const runOn = async (broker: LocalBroker) => {
      const connection = await connect(broker.amqpUrl(vhost), { noDelay: true, timeout: 10_000 });
      const closed = new Promise((resolve) => connection.on("error", note).on("close", resolve));
      try {
        let open = true;
        const channel = await connection.createConfirmChannel();
        channel.on("error", note).on("close", () => (open = false));
        await client(channel, () => open && running());
      } finally {
        // `close` never settles if the socket breaks first.
        await Promise.race([connection.close().catch(() => undefined), closed]);
      }
    };
    const reconnect = async () => {
      while (running()) {
        for (const broker of brokers) if (running()) await runOn(broker).catch(note);
        await sleep(100);
      }
    };
    this.clients.push(reconnect());
  }
}
