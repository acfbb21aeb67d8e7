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

/** A delay ladder as Celery and NServiceBus build it, which ends in the exchange "due". The last level waits for 1 s. */
export function ladder(levels: number) {
  const name = (level) => (level < 0 ? "due" : `level-${level}`);
  const lossless = { "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish" };
  return topology(
    exchange("due", "topic"),
    ...Array.from({ length: levels }, (_, level) => {
      const [own, next, skipped] = [name(level), name(level - 1), "*.".repeat(levels - 1 - level)];
      return topology(
        exchange(own, "topic"),
        quorum(own, { ...lossless, "x-message-ttl": 1000 * 2 ** level, "x-dead-letter-exchange": next }),
        bind(own, own, `${skipped}1.#`),
        link(own, next, `${skipped}0.#`),
      );
    }),
  );
}
