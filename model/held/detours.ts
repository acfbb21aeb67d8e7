// The ways in which sending a held message back could put a copy where none belongs.

import type { Table } from "../rabbitmq/definitions";
import { expiryIn, followDeaths } from "../rabbitmq/routing/deaths";
import { type Envelope, envelopeOf, type Hop, type Message, type Router, Trail } from "../rabbitmq/routing/router";
import type { RoutingNode } from "../rabbitmq/routing/vhost";

const MOST_HOPS = 1000;

const sorted = (names: string[]) => [...new Set(names)].sort();

/** As from inside the broker, which does not ask whether the exchange is internal. */
function queuesFrom(router: Router, name: string, envelope: Envelope): string[] {
  const first: Hop = { kind: "exchange", name, via: "alternate" };
  return sorted(router.pass(new Trail(), first, envelope).map(({ queue }) => queue.name));
}

/**
 * The exchanges on a message's route whose alternate exchange leads to one of `holding`. One of them failed to route it,
 * while the others may have delivered it. Of those that now reach the same queues, only the first is given.
 */
export function suspectExchanges(router: Router, message: Message, holding: string[]): string[] {
  const envelope = envelopeOf(message);
  const byQueues = new Map<string, string>();
  for (const hop of router.route(message).hops) {
    const alternate =
      hop.kind === "exchange" && hop.via !== "alternate" ? router.index.find(hop)?.fallbackName : undefined;
    if (alternate === undefined || !queuesFrom(router, alternate, envelope).some((name) => holding.includes(name)))
      continue;
    const queues = JSON.stringify(queuesFrom(router, hop.name, envelope));
    if (!byQueues.has(queues)) byQueues.set(queues, hop.name);
  }
  return [...byQueues.values()];
}

/** Whether a message that `queue` rejects goes to the same queues with either set of routing keys. */
export function diesAlike(
  router: Router,
  queue: RoutingNode,
  headers: Table,
  keys: string[],
  others: string[],
): boolean {
  const fate = (routingKeys: string[]) => {
    const hop: Hop = { kind: "queue", name: queue.name, via: "name" };
    const delivery = {
      queue,
      hop,
      index: 0,
      envelope: { exchange: "", keys: routingKeys, headers },
      byAlternate: false,
    };
    const stays = followDeaths(router, new Trail(MOST_HOPS, [hop]), [delivery], (one) =>
      one === queue ? "rejected" : expiryIn(one),
    );
    return JSON.stringify(sorted(stays.map((stay) => stay.queue.name)));
  };
  return fate(keys) === fate(others);
}
