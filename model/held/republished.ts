// What a framework writes on a failed message that it publishes to an error queue of its own.

import { unescape } from "node:querystring";
import type { HeldMessage } from "./held-message";

const LONGEST_ERROR = 200;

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
  const text = (...names: string[]) =>
    names.map((name) => message.header(name)).find((value) => typeof value === "string");
  const queue = queueAt(text("MT-Fault-InputAddress")) ?? text("NServiceBus.FailedQ", "rbs2-source-queue");
  const exchange = text("x-original-exchange");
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
    error: error?.split(/\r?\n/, 1)[0]?.slice(0, LONGEST_ERROR),
  };
}
