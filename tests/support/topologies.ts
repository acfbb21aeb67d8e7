// Short ways to write definitions.

import { type Definitions, emptyDefinitions } from "../../model/rabbitmq/definitions";

const lasting = { durable: true, autoDelete: false };

export const exchange = (name, type, table = {}, rest = {}) => ({
  exchanges: [{ name, type, ...lasting, internal: false, arguments: table, ...rest }],
});
export const queue = (name, table = {}, rest = {}) => ({
  queues: [{ name, type: table["x-queue-type"] ?? "classic", ...lasting, arguments: table, ...rest }],
});
export const quorum = (name, table = {}) => queue(name, { "x-queue-type": "quorum", ...table });
export const bind = (source, destination, routingKey = "", table = {}, destinationType = "queue") => ({
  bindings: [{ source, destination, destinationType, routingKey, arguments: table }],
});
export const link = (source, destination, routingKey = "", table = {}) =>
  bind(source, destination, routingKey, table, "exchange");
export const policy = (name, pattern, definition, priority = 0, applyTo = "all") => ({
  policies: [{ name, pattern, applyTo, priority, definition }],
});
export const operatorPolicy = (name, pattern, definition, priority = 0) => ({
  operatorPolicies: policy(name, pattern, definition, priority, "queues").policies,
});

/** Joins parts, or whole definitions, into one vhost's. */
export function topology(...parts): Definitions {
  const whole = emptyDefinitions("/");
  for (const [key, value] of parts.flatMap(Object.entries)) {
    whole[key] = Array.isArray(value) ? [...whole[key], ...value] : value;
  }
  return whole;
}

/** A fanout and a queue of one name. */
export const sink = (name) => topology(exchange(name, "fanout"), queue(name), bind(name, name));
