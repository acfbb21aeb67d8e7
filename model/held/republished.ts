// What a framework writes on a failed message that it publishes to an error queue of its own.

import { unescape } from "node:querystring";
import { errorLine } from "./facts";
import { type HeldMessage, REPLAY_HEADERS, textHeader } from "./held-message";

export interface Republished {
  /** The queue in which it failed. Spring gives only where it was first published. */
  queue?: string;
  exchange?: string;
  key?: string;
  /** The first line of what its handler threw. */
  error?: string;
}

/** MassTransit's is such as `rabbitmq://host/vhost/ship?bind=true`. */
function queueAt(address: string | undefined): string | undefined {
  const name = address?.replace(/\?.*/s, "").split("/").at(-1);
  return name && unescape(name);
}

export function republishedFrom(message: HeldMessage): Republished | undefined {
  const text = (...names: string[]) => textHeader(message, ...names);
  const queue = queueAt(text("MT-Fault-InputAddress")) ?? text("NServiceBus.FailedQ", "rbs2-source-queue");
  const received = text("x-original-exchange");
  // After a replay, Spring takes our way back to the queue for the origin.
  const exchange = received === undefined ? undefined : (text(REPLAY_HEADERS.origin) ?? received);
  if (queue === undefined && exchange === undefined) return undefined;
  const error = text(
    "x-exception-message",
    "MT-Fault-Message",
    "NServiceBus.ExceptionInfo.Message",
    "rbs2-error-details",
  );
  return {
    queue,
    exchange,
    key: text("x-original-routingKey"),
    error: errorLine(error),
  };
}
