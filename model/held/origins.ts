// Where a held message came from, and why it is held.

import type { Marker } from "../rabbitmq/roles";
import { headerRule } from "../rabbitmq/routing/matchers";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { deathsOf, type HeldMessage } from "./held-message";

export type Origin =
  /** A queue dead-lettered it. `key` is set if dead-lettering replaced the one that it had there. */
  { kind: "parked"; queue: string; key?: string } | { kind: "unprocessed" | "unroutable"; exchange: string };

/** The headers by which a chain's control exchange counts. */
export function countHeaders(control: RoutingNode): string[] {
  return control.outgoing.flatMap((binding) => headerRule(binding).conditions.map(([name]) => name));
}

export function keepsUnroutable(queue: Marker | undefined): boolean {
  return queue?.role === "unroutable" || queue?.role === "expired";
}

export class Origins {
  readonly roles: ReadonlyMap<string, Marker>;
  /** The queue, and any other that counts as a part of it. */
  readonly parts: string[];
  private readonly own: Marker | undefined;

  constructor(
    private readonly index: VhostIndex,
    readonly queue: string,
  ) {
    this.roles = index.queueRoles;
    this.parts = index.partsOf(queue);
    this.own = this.roles.get(queue);
  }

  /** The exchange that a message last went through says the most: the broker sets it, and a publisher sets headers. */
  of(message: HeldMessage): Origin {
    const { own } = this;
    const exchange = this.lastExchangeOf(message);
    const via = this.index.exchanges.get(exchange)?.marker;
    if (own?.role === "work") return { kind: "parked", queue: own.serves };
    if (via?.role === "retry") return { kind: "parked", queue: via.serves };
    const primary = via?.role === "control" || via?.role === "delayed" ? via.serves : undefined;
    if (keepsUnroutable(own)) return { kind: "unroutable", exchange: primary ?? exchange };
    if (own?.role === "unprocessed") return { kind: "unprocessed", exchange: primary ?? own.serves };

    const [death] = deathsOf(message);
    const diedIn = death && this.index.queues.get(death.queue);
    // A queue that someone else's dead-letter exchange feeds, or that several work queues share.
    if (death !== undefined && (own?.role !== "parked" || diedIn?.fallbackName === message.exchange)) {
      const queue = diedIn?.marker?.role === "wait" ? diedIn.marker.serves : death.queue;
      if (diedIn?.marker?.role === "delay") return { kind: "unprocessed", exchange: diedIn.marker.serves };
      return { kind: "parked", queue, key: death.key === message.key ? undefined : death.key };
    }
    if (own?.role === "parked") return { kind: "parked", queue: own.serves };
    return { kind: "unroutable", exchange: message.exchange };
  }

  /** The exchange that people know the message by: where it was published, and not the plumbing since. */
  publishedTo(message: HeldMessage): string {
    const origin = this.of(message);
    if (origin.kind !== "parked") return origin.exchange;
    const first = message.header("x-first-death-exchange");
    return typeof first === "string" ? first : message.exchange;
  }

  /** A move from an unroutable queue to its second queue does not count. */
  private lastExchangeOf(message: HeldMessage): string {
    if (this.index.exchanges.get(message.exchange)?.marker?.role !== "expired") return message.exchange;
    // The broker leaves the exchange in `x-death` as it was if the message has expired in that queue before.
    const last = message.header("x-last-death-exchange");
    return typeof last === "string" ? last : (deathsOf(message)[0]?.exchange ?? message.exchange);
  }
}
