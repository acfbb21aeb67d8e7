// Whether a queue's messages can be looked at for free.

import { NO_DELIVERY_LIMIT } from "../plan/patterns/queue";
import { isGuess } from "../rabbitmq/routing/queue-roles";
import type { RoutingNode } from "../rabbitmq/routing/vhost";

export type DeliveryCost =
  /** `doubt` says why the queue's policy cannot be known. */
  | { code: "possible-delivery-limit"; doubt: string }
  | { code: "delivery-limit"; limit: number; isDeadLettered: boolean }
  | { code: "marked-redelivered" };

/** What a message loses by being delivered and put back, if anything. */
export function deliveryCost(queue: RoutingNode): DeliveryCost | undefined {
  const { value: limit, doubt } = queue.deliveryLimit;
  if (doubt !== undefined) return { code: "possible-delivery-limit", doubt };
  if (typeof limit === "number" && limit < NO_DELIVERY_LIMIT) {
    return { code: "delivery-limit", limit, isDeadLettered: queue.fallbackName !== undefined };
  }
  // A queue that only looks like a holding queue may be a live catch-all, with consumers.
  return queue.isHolding && queue.role && !isGuess(queue.role) ? undefined : { code: "marked-redelivered" };
}
