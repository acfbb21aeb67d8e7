// The one place where a queue's role is worked out.

import { exactPattern } from "../../util/text";
import { deadLetterPolicyName, type Marker, traitsOf } from "../roles";
import type { QueueRole, RoutingNode } from "./graph";
import { RoleInference } from "./inferred-roles";
import type { WithLadders } from "./ladder";

function roleByPlumbing(index: WithLadders, queue: RoutingNode): Marker | undefined {
  for (const { source } of queue.incoming) {
    const marker = index.exchanges.get(source)?.marker;
    const role = traitsOf(marker?.role).feeds;
    if (marker && role) return { role, serves: marker.serves };
  }
  return queue.hasOurParking ? { role: "work", serves: queue.name } : undefined;
}

/** By name. */
export function findQueueRoles(index: WithLadders): Map<string, QueueRole> {
  const referred = new Map(
    index.definitions.references.flatMap(({ kind, name, role }) => (kind === "queue" ? [[name, role] as const] : [])),
  );
  const policies = new Map(index.definitions.policies.map(({ name, pattern }) => [name, pattern]));
  const inference = new RoleInference(index);

  function roleOf(queue: RoutingNode): QueueRole {
    if (queue.marker !== undefined) return { ...queue.marker, knownBy: "marker" };
    if (policies.get(deadLetterPolicyName(queue.name)) === exactPattern(queue.name))
      return { role: "dead-letter", serves: queue.name, isNamed: true, knownBy: "declaration" };
    const served = roleByPlumbing(index, queue);
    if (served !== undefined) return { ...served, knownBy: "plumbing" };

    const [stated, inferred] = [referred.get(queue.name), inference.of(queue)];
    if (stated === undefined) return { ...inferred, knownBy: referred.has(queue.name) ? "declaration" : "graph" };
    const serves = stated === inferred.role ? inferred.serves : queue.name;
    return { role: stated, serves, isNamed: true, knownBy: "declaration" };
  }
  return new Map([...index.queues].map(([name, queue]) => [name, roleOf(queue)]));
}

/** Only its place suggests that it keeps failures. It may be a catch-all that consumers work from. */
export function isGuess({ knownBy, isNamed }: QueueRole): boolean {
  return (knownBy === "graph" || knownBy === "declaration") && !isNamed;
}
