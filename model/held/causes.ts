// Groups held messages by origin and cause.

import type { Value } from "../rabbitmq/definitions";
import type { Router } from "../rabbitmq/routing/router";
import { nearest } from "../util/text";
import { Destinations, type Obstacle } from "./destinations";
import { deathsOf, type HeldMessage } from "./held-message";
import { countHeaders, type Origin, type Origins } from "./origins";
import { Tally } from "./tally";

/** Why a message is in the queue that holds it. */
export type HeldCause =
  | { code: "awaiting-consumer" }
  | { code: "rejected"; queue: string; times: number }
  | { code: "expired" | "pushed-out" | "delivery-limit" | "parked"; queue: string }
  | { code: "redelivery-limit"; header?: { name: string; value?: Value } }
  /** `downstream` is the exchange that failed, where that is not the one it was published to. */
  | { code: "unmatched-key"; downstream?: string; nearest?: string }
  | { code: "unmatched-headers"; downstream?: string }
  | { code: "unrouted-by-plugin" }
  | { code: "now-routable"; queues: string[] }
  | Obstacle;

export interface CauseGroup {
  exchange: string;
  key: string;
  cause: HeldCause;
}

function failureIn(queue: string, message: HeldMessage): HeldCause {
  const last = deathsOf(message).find((death) => death.queue === queue);
  if (last?.reason === "rejected") return { code: "rejected", queue, times: last.count };
  if (last?.reason === "expired") return { code: "expired", queue };
  if (last?.reason === "maxlen") return { code: "pushed-out", queue };
  return { code: last?.reason === "delivery_limit" ? "delivery-limit" : "parked", queue };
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
  readonly tally = new Tally<CauseGroup>();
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
    this.tally.add(JSON.stringify([exchange, key, cause]), () => ({
      exchange,
      key,
      cause: cause ?? this.whyUnmatched(message, exchange),
    }));
  }

  /** Undefined if no binding matches. */
  private causeOf(message: HeldMessage, origin: Origin): HeldCause | undefined {
    if (this.origins.roles.get(this.origins.queue)?.role === "work") return { code: "awaiting-consumer" };
    if (origin.kind === "parked") return failureIn(origin.queue, message);
    if (origin.kind === "unprocessed") {
      const feeders = this.router.index.queues.get(this.origins.queue)?.incoming ?? [];
      const control = this.router.index.exchanges.get(feeders[0]?.source ?? "");
      const name = control && countHeaders(control).find((header) => message.header(header) !== undefined);
      return { code: "redelivery-limit", ...(name !== undefined && { header: { name, value: message.header(name) } }) };
    }
    const destination = this.destinations.of(message);
    if ("stays" in destination) return destination.stays.code === "no-binding" ? undefined : destination.stays;
    const { queues } = destination;
    return queues.length === 0 ? { code: "unrouted-by-plugin" } : { code: "now-routable", queues };
  }

  private whyUnmatched(message: HeldMessage, published: string): HeldCause {
    const { hops } = this.router.route({ exchange: published, key: message.key, headers: message.headers });
    const last = hops.find(({ via }) => via === "alternate")?.from ?? hops.findIndex(({ end }) => end === "unmatched");
    const exchange = this.router.index.exchanges.get(hops[last]?.name ?? published);
    const where = exchange === undefined || exchange.name === published ? {} : { downstream: exchange.name };
    if (exchange?.routingType === "headers") return { code: "unmatched-headers", ...where };

    const asKey = (pattern: string) => (exchange?.routingType === "topic" ? filledIn(pattern, message.key) : pattern);
    const patterns = new Map(exchange?.outgoing.map(({ routingKey }) => [asKey(routingKey), routingKey]));
    const meant = nearest(message.key, [...patterns.keys()]);
    return { code: "unmatched-key", ...where, ...(meant !== undefined && { nearest: patterns.get(meant) }) };
  }
}
