// The one place where a queue's role is worked out.

import { type Marker, traitsOf } from "../roles";
import type { RoutingNode, VhostIndex } from "./vhost";

export interface QueueRole extends Marker {
  /** `feeder`: an exchange of ours is bound to it. `graph`: no topology knows it, and the role is inferred. */
  knownBy: "marker" | "feeder" | "declaration" | "graph";
}

/** By name. A queue that nothing is known of is left out. */
export function findQueueRoles(index: VhostIndex): Map<string, QueueRole> {
  const referred = new Set(index.definitions.references.flatMap(({ kind, name }) => (kind === "queue" ? name : [])));
  let ends: Set<RoutingNode | undefined> | undefined;

  function roleOf(queue: RoutingNode): QueueRole | undefined {
    if (queue.marker !== undefined) return { ...queue.marker, knownBy: "marker" };
    const sources = queue.incoming.map(({ source }) => index.exchanges.get(source));
    for (const source of sources) {
      const role = traitsOf(source?.marker?.role).feeds;
      if (source?.marker && role) return { role, serves: source.marker.serves, knownBy: "feeder" };
    }
    if (referred.has(queue.name)) return { role: "work", serves: queue.name, knownBy: "declaration" };

    const [first] = sources;
    if (first === undefined || !sources.every((source) => (ends ??= failureEnds(index)).has(source))) return undefined;
    const onward = queue.fallbackName;
    const staysHere = onward === undefined || sources.some((source) => source?.name === onward);
    return staysHere ? { role: "dead-letter", serves: first.name, knownBy: "graph" } : undefined;
  }

  const roles = new Map<string, QueueRole>();
  for (const queue of index.queues.values()) {
    const role = roleOf(queue);
    if (role !== undefined) roles.set(queue.name, role);
  }
  return roles;
}

/** The exchanges that take failed messages, other than those on their way back to work. */
function failureEnds(index: VhostIndex): Set<RoutingNode | undefined> {
  return new Set(
    index.nodesInUse.filter((node) => !looksLikeWaitQueue(node)).map((node) => index.failureExchangeOf(node)),
  );
}

/** A TTL from a pattern that matches any name says nothing of what the queue is for. */
function looksLikeWaitQueue({ kind, settings }: RoutingNode): boolean {
  if (kind !== "queue") return false;
  const { value, policy } = settings.get("message-ttl");
  return value !== undefined && (policy === undefined || /\w/.test(policy.pattern));
}
