// How to declare a queue or an exchange that is on the broker, so that a run takes it over unchanged.

import type { ExchangeArgs, QueueArgs, QueueType } from "../declaration/arguments";
import { PRIMARY_MARK } from "../rabbitmq/roles";
import type { RoutingNode } from "../rabbitmq/routing/vhost";
import { quote } from "../util/text";

const unlessEmpty = <Table extends object>(table: Table) => Object.keys(table).length > 0 && { arguments: table };
const omitting = ({ arguments: table }: RoutingNode, keys: string[]) =>
  Object.fromEntries(Object.entries(table).filter(([key]) => !keys.includes(key)));

function queueArgs(queue: RoutingNode): QueueArgs {
  const { type, fallback, settings, arguments: table } = queue;
  const { "x-max-priority": maxPriority, "x-single-active-consumer": isSingle } = table;
  const stated = ["x-queue-type", maxPriority ? "x-max-priority" : "", isSingle ? "x-single-active-consumer" : ""];
  const cannotPark =
    (fallback.value !== undefined && !queue.hasOurParking) || settings.get("expires").value !== undefined;
  const failures: QueueArgs =
    fallback.from === "argument"
      ? {}
      : queue.isHolding && type !== "stream"
        ? { role: "dead-letter" }
        : { parking: { by: "policy", ...(cannotPark && { enabled: false }) } };
  return {
    type: type as QueueType,
    ...failures,
    ...(maxPriority && { maxPriority: maxPriority as number }),
    ...(isSingle && { singleActiveConsumer: true }),
    ...unlessEmpty(omitting(queue, stated)),
  };
}

function exchangeArgs(exchange: RoutingNode): ExchangeArgs {
  const { type, fallback, fallbackName } = exchange;
  return {
    type,
    ...(fallback.from === "argument" && { unroutable: { by: "argument", exchange: fallbackName } }),
    ...unlessEmpty(omitting(exchange, ["alternate-exchange", ...Object.keys(PRIMARY_MARK)]) as Record<string, string>),
  };
}

/** Its permanent settings, as both TypeScript and YAML read them. Undefined if it can only be listed as `existing`. */
export function asItIs(node: RoutingNode): string | undefined {
  const { durable = true, autoDelete, internal } = node.properties;
  const canSend = (value: unknown) => (node.kind === "queue" ? typeof value !== "object" : typeof value === "string");
  if (!durable || autoDelete || internal || node.marker || !Object.values(node.arguments).every(canSend))
    return undefined;
  return written(node.kind === "queue" ? queueArgs(node) : exchangeArgs(node));
}

function written(value: unknown): string {
  if (typeof value !== "object" || value === null) return quote(value);
  const entries = Object.entries(value).map(
    ([key, one]) => `${/^[a-z]+$/i.test(key) ? key : quote(key)}: ${written(one)}`,
  );
  return `{ ${entries.join(", ")} }`;
}
