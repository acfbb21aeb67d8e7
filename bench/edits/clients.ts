// The applications of a stack that is being edited. They publish every key to every exchange, and fail every delivery.
// They start on what a deployment adds, and never hear of what one removes.

import type { LocalBroker } from "../../dev/local-broker";
import { type Counts, type Handler, reject, republish, Traffic } from "../traffic";
import { CHAIN_DELAY, KEYS, type Layout } from "./layout";

/** Between runs' writes too there must be retries waiting. */
const ROUND_INTERVAL = 400;

export class Clients {
  private readonly traffic: Traffic;
  private readonly exchanges = new Set<string>();
  private readonly queues = new Set<string>();
  /** The exchanges that have had a chain. */
  private readonly chains = new Set<string>();
  private readonly timer = setInterval(() => this.allowRound(), ROUND_INTERVAL);
  private run = "";

  constructor(
    private readonly broker: LocalBroker,
    private readonly vhost: string,
  ) {
    this.traffic = new Traffic({ brokers: [broker], vhost, fail: this.fail, messages: 0, perSecond: 1000 });
  }

  /** Names the run that losses are put down to from now on. */
  beginRun(name: string): void {
    this.run = name;
    this.route();
  }

  follow({ exchanges, queues }: Layout): void {
    for (const { name, args } of exchanges) {
      this.exchanges.add(name);
      if (args.redelivery) this.chains.add(name);
    }
    for (const { name } of queues) {
      if (!this.queues.has(name)) this.traffic.failIn(name);
      this.queues.add(name);
    }
    this.route();
  }

  /** Waits until a further message is confirmed on each route. */
  async useEveryRoute(): Promise<void> {
    const target = this.allowRound();
    await this.traffic.until("a message on every route", () => this.traffic.confirmed >= target);
  }

  /** Takes what is in every queue of the vhost, declared or not. */
  async count(): Promise<{ counts: Counts; losses: Map<string, number> }> {
    clearInterval(this.timer);
    const queues = await this.broker.management.get<{ name: string }[]>(["queues", this.vhost]);
    const counts = await this.traffic.drain(queues.map(({ name }) => name));
    return { counts, losses: this.traffic.losses() };
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.traffic.close();
  }

  private route(): void {
    this.traffic.routes = [...this.exchanges].flatMap((exchange) =>
      KEYS.map((key) => ({ exchange, key, label: `${key} to ${exchange}, published in ${this.run}` })),
    );
  }

  private allowRound(): number {
    return (this.traffic.messages += this.traffic.routes.length);
  }

  /** A message that came by a chain's exchange goes round the chain, and any other is rejected. */
  private readonly fail: Handler = (channel, message) => {
    const primary = [...this.chains].find((name) => message.fields.exchange.startsWith(name));
    if (primary === undefined) reject(channel, message);
    else
      republish({ delayedExchange: `${primary}.delayed`, countHeader: "redeliver-count" }, CHAIN_DELAY)(
        channel,
        message,
      );
  };
}
