// Groups held messages by origin and cause.

import { cached } from "../util/collections";
import type { Router } from "../rabbitmq/routing/router";
import { nearest, quote } from "../util/text";
import { Destinations } from "./destinations";
import type { HeldMessage } from "./held-message";
import { countHeaders, describeFailure, type Origin, type Origins } from "./origins";

const MOST_GROUPS = 10_000;

export interface CauseGroup {
  count: number;
  exchange: string;
  key: string;
  cause: string;
}

/** Counts alike things, in bounded memory. */
export class Tally<Row extends object> {
  /** What came after the limit of distinct rows. */
  others = 0;
  private readonly rows = new Map<string, Row & { count: number }>();

  add(id: string, make: () => Row): void {
    if (this.rows.size >= MOST_GROUPS && !this.rows.has(id)) this.others++;
    else cached(this.rows, id, () => ({ count: 0, ...make() })).count++;
  }

  largestFirst(): (Row & { count: number })[] {
    return [...this.rows.values()].sort((a, b) => b.count - a.count);
  }
}

/** A topic pattern with the key's own words in place of its wildcards, so that only the real differences count. */
function filledIn(pattern: string, key: string): string {
  const [parts, words] = [pattern.split("."), key.split(".")];
  let next = 0;
  return parts
    .flatMap((part, index) => {
      const taken = part === "#" ? Math.max(0, words.length - next - (parts.length - index - 1)) : 1;
      const own = words.slice(next, (next += taken));
      return part === "#" || part === "*" ? own : [part];
    })
    .join(".");
}

export class Causes {
  readonly groups = new Tally<Omit<CauseGroup, "count">>();
  private readonly destinations: Destinations;

  constructor(
    private readonly router: Router,
    private readonly origins: Origins,
  ) {
    this.destinations = new Destinations(router, origins, { allowDropHead: true });
  }

  add(message: HeldMessage): void {
    const origin = this.origins.of(message);
    const exchange = this.origins.publishedTo(message);
    const key = (origin.kind === "parked" ? origin.key : undefined) ?? message.key;
    const cause = this.causeOf(message, origin);
    // The search for the nearest key is the slow part, so it is done once for a group.
    this.groups.add(JSON.stringify([exchange, key, cause]), () => ({
      exchange,
      key,
      cause: cause ?? this.describeUnbound(message, exchange),
    }));
  }

  /** Undefined if no binding matches. */
  private causeOf(message: HeldMessage, origin: Origin): string | undefined {
    if (this.origins.roles.get(this.origins.queue)?.role === "work") return "waiting for a consumer";
    if (origin.kind === "parked") return describeFailure(message, origin.queue);
    if (origin.kind === "unprocessed") {
      const feeders = this.router.index.queues.get(this.origins.queue)?.incoming ?? [];
      const control = this.router.index.exchanges.get(feeders[0]?.source ?? "");
      const header = control && countHeaders(control).find((name) => message.header(name) !== undefined);
      return `reached the redelivery limit${header ? ` (${header} ${quote(message.header(header))})` : ""}`;
    }
    const destination = this.destinations.of(message);
    if ("stays" in destination) return destination.unrouted ? undefined : destination.stays;
    if (destination.queues.length === 0) return "a plugin's exchange did not route it";
    return `had no binding, and would now reach ${destination.queues.map(quote).join(", ")}`;
  }

  private describeUnbound(message: HeldMessage, published: string): string {
    const { hops } = this.router.route({ exchange: published, key: message.key, headers: message.headers });
    const last = hops.find(({ via }) => via === "alternate")?.from ?? hops.findIndex(({ end }) => end === "unmatched");
    const exchange = this.router.index.exchanges.get(hops[last]?.name ?? published);
    const where = exchange === undefined || exchange.name === published ? "" : ` on ${quote(exchange.name)}`;
    if (exchange?.routingType === "headers") return `no binding${where} matches its headers`;

    const asKey = (pattern: string) => (exchange?.routingType === "topic" ? filledIn(pattern, message.key) : pattern);
    const patterns = new Map(exchange?.outgoing.map(({ routingKey }) => [asKey(routingKey), routingKey]));
    const meant = nearest(message.key, [...patterns.keys()]);
    return `no binding${where}${meant === undefined ? "" : `; nearest is ${patterns.get(meant)}`}`;
  }
}
