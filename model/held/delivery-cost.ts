// Whether a queue's messages can be looked at for free.

import { NO_DELIVERY_LIMIT } from "../plan/patterns/queue";
import type { RoutingNode } from "../rabbitmq/routing/vhost";
import { quote } from "../util/text";

/** What a message loses by being delivered and put back, if anything. */
export function deliveryCost(queue: RoutingNode): string | undefined {
  const name = quote(queue.name);
  const { value: limit, doubt } = queue.deliveryLimit;
  if (doubt !== undefined) return `${name} may have a delivery limit, since ${doubt}. Each look would count toward it.`;
  if (typeof limit === "number" && limit < NO_DELIVERY_LIMIT) {
    const fate = queue.fallbackName === undefined ? "deleted" : "dead-lettered";
    return `${name} has a delivery limit of ${limit}. Each look counts toward it, and a message past it is ${fate}.`;
  }
  // A queue that only looks like a holding queue may be a live catch-all, with consumers.
  if (queue.isHolding && queue.role?.knownBy !== "graph") return undefined;
  return `${name} is not a holding queue. Looking marks its messages as redelivered, which some consumers count as a failure.`;
}
