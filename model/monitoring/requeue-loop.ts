// Whether a queue's consumers put the same messages back again and again. Nothing but statistics can show that.

import { DELIVERY_LIMIT } from "../plan/patterns/work-queue";
import { requeueDelayOf } from "../rabbitmq/routing/requeue-delay";
import type { RoutingNode } from "../rabbitmq/routing/vhost";

/** A redelivery that is then acknowledged, as after a restart, is no loop. */
export const REDELIVERIES_FOR_EACH_ACK = 1.5;
/** What ends a loop, said of its consumer. */
export const LOOP_FIX =
  "Have it reject with requeue=false, which in Spring Boot is default-requeue-rejected=false, once the queue has parking.";
/** How far the broker's figures can lag. */
const LAG = 15_000;

/** The broker's totals at one time. */
export interface DeliveryTotals {
  at: number;
  redelivered: number;
  acknowledged: number;
}

export interface RequeueLoop {
  redeliveries: number;
  seconds: number;
}

/** More redeliveries of one message than this show that nothing counts them. */
export function mostRedeliveries({ deliveryLimit: { value } }: RoutingNode): number {
  return typeof value === "number" ? Math.min(value, DELIVERY_LIMIT) : DELIVERY_LIMIT;
}

/** How long a loop takes to show, in milliseconds. */
export function loopTimeOf(queue: RoutingNode): number {
  return requeueDelayOf(queue) * (mostRedeliveries(queue) + 2);
}

/** `history` is newest first. `inFlight` counts the messages that consumers hold, or that the queue delays. */
export function findLoop(queue: RoutingNode, history: DeliveryTotals[], inFlight: number): RequeueLoop | undefined {
  const [now] = history;
  const delay = requeueDelayOf(queue);
  const [last, earlier] = history.filter(
    (totals, at) => totals.redelivered > (history[at + 1]?.redelivered ?? Infinity),
  );
  if (now === undefined || last === undefined || earlier === undefined || now.at - last.at > delay + LAG)
    return undefined;

  // With a delay, each message may use up its limit. Without, a consumer that restarts gets all of them once more.
  const bound = delay > 0 ? mostRedeliveries(queue) * Math.max(1, inFlight) : mostRedeliveries(queue) + 2 * inFlight;
  for (const then of history) {
    const [redeliveries, acks] = [now.redelivered - then.redelivered, now.acknowledged - then.acknowledged];
    if (redeliveries > bound && redeliveries > REDELIVERIES_FOR_EACH_ACK * acks)
      return { redeliveries, seconds: Math.round((now.at - then.at) / 1000) };
  }
  return undefined;
}
