// The wait queues and return exchanges that nothing leads to any more.

import { routesOf } from "../rabbitmq/policy-keys";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { type QueueCounts, sum } from "./status";

export type KeepReason =
  | { code: "has-messages" | "has-dead-letters" | "has-consumers"; count: number }
  | { code: "no-figures" }
  /** A return exchange, which a wait queue that is kept still needs. */
  | { code: "still-draining" };

export interface RetiredObject {
  kind: RoutingNode["kind"];
  name: string;
  /** Why it must stay for now. */
  keep?: KeepReason;
}

/** `declared` is a stack's own index: what a stack declares is not retired, even while its binding is missing. */
export function retiredQueues(live: VhostIndex, declared?: VhostIndex): RoutingNode[] {
  const queues = [...live.queues.values()];
  // The default exchange reaches a queue with no binding.
  const namedAsKey = new Set(
    queues
      .filter((queue) => queue.fallbackName === "")
      .map(({ settings }) => settings.get("dead-letter-routing-key").value),
  );
  return queues.filter(
    (queue) => queue.isWait && queue.incoming.length === 0 && !namedAsKey.has(queue.name) && !declared?.find(queue),
  );
}

function whyKeep(counts: QueueCounts | undefined): KeepReason | undefined {
  const messages = counts ? sum([counts.ready, counts.unacknowledged]) : null;
  if (messages) return { code: "has-messages", count: messages };
  if (counts?.deadLetters) return { code: "has-dead-letters", count: counts.deadLetters };
  if (counts?.consumers) return { code: "has-consumers", count: counts.consumers };
  return counts && !Object.values(counts).includes(null) ? undefined : { code: "no-figures" };
}

/** Queues come first, since a queue needs its return exchange to the end. `counts` must postdate the unbinding. */
export function retiredObjects(
  live: VhostIndex,
  counts: ReadonlyMap<string, QueueCounts>,
  declared?: VhostIndex,
): RetiredObject[] {
  const queues = retiredQueues(live, declared).map(({ kind, name }) => ({
    kind,
    name,
    keep: whyKeep(counts.get(name)),
  }));
  const retired = new Map(queues.map((queue) => [queue.name, queue]));

  const inUse = new Set<unknown>(
    live.definitions.bindings.map((binding) => binding.arguments["x-last-death-exchange"]),
  );
  const draining = new Set<unknown>();
  for (const node of [...live.queues.values(), ...live.exchanges.values()]) {
    const queue = node.kind === "queue" ? retired.get(node.name) : undefined;
    if (queue === undefined) inUse.add(node.fallbackName);
    else if (queue.keep !== undefined) draining.add(node.fallbackName);
  }
  // Whichever policy wins now, one that names an exchange may win later.
  for (const policy of [...live.definitions.policies, ...live.definitions.operatorPolicies]) {
    for (const exchange of routesOf(policy)) inUse.add(exchange);
  }

  const exchanges = [...live.exchanges.values()]
    .filter(({ marker, incoming, name }) => marker?.role === "return" && incoming.length === 0 && !inUse.has(name))
    .filter(({ marker, outgoing }) => outgoing.every(({ destination }) => destination === marker?.serves))
    .filter((exchange) => !declared?.find(exchange))
    .map(({ kind, name }): RetiredObject => ({
      kind,
      name,
      keep: draining.has(name) ? { code: "still-draining" } : undefined,
    }));
  return [...queues, ...exchanges];
}
