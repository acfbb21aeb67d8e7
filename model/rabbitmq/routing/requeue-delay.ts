// Delayed retry, which a quorum queue has from RabbitMQ 4.3.

import type { RoutingNode } from "./vhost";

/** The delay by which the queue holds back a message that was put back, in milliseconds. */
export function requeueDelayOf({ settings, type }: RoutingNode): number {
  // A stack does not know the type of a queue that it only refers to.
  const isOn =
    (type ?? "quorum") === "quorum" && (settings.get("delayed-retry-type").value ?? "disabled") !== "disabled";
  return isOn ? Number(settings.get("delayed-retry-min").value ?? 0) : 0;
}
