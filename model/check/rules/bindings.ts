// Bindings that match more, or less, than they say.

import type { Binding } from "../../rabbitmq/definitions";
import { headerRule, topicWords } from "../../rabbitmq/routing/matchers";
import type { Message } from "../../rabbitmq/routing/router";
import { describeObject, type RoutingNode } from "../../rabbitmq/routing/vhost";
import { quote } from "../../util/text";
import type { CheckContext } from "../context";
import type { Example } from "../finding";
import { defineRule } from "../rule";
import { MOST_HOPS, sampleFor, withWildcardsFilled } from "../samples";

const destinationOf = ({ destinationType: kind, destination: name }: Binding) => ({ kind, name });
const bindingTo = (binding: Binding) => `The binding to ${describeObject(destinationOf(binding))}`;

function* bindingsOf({ exchanges }: CheckContext, type: string): Iterable<[RoutingNode, Binding]> {
  for (const exchange of exchanges) {
    if (exchange.routingType === type) for (const binding of exchange.outgoing) yield [exchange, binding];
  }
}

/** The message, if routing it bears out that it does or does not reach the binding's queue. */
function tried(
  { router }: CheckContext,
  binding: Binding,
  message: Message | undefined,
  fate: "delivered" | "missed",
): Example | undefined {
  if (message === undefined || binding.destinationType !== "queue") return undefined;
  const { queues, certain, hops } = router.route(message, MOST_HOPS);
  const holds = queues.includes(binding.destination) ? fate === "delivered" : fate === "missed" && certain;
  return holds && hops[0]?.end !== "internal" ? { ...message, queue: binding.destination, fate } : undefined;
}

const bindingDangling = defineRule({
  id: "binding-dangling",
  levels: ["error"],
  summary: "A binding whose source or destination is not declared.",
  *find({ definitions, index }) {
    for (const binding of definitions.bindings) {
      for (const end of [{ kind: "exchange" as const, name: binding.source }, destinationOf(binding)]) {
        if (index.find(end) !== undefined) continue;
        yield {
          level: "error",
          object: end,
          cause: describeObject(end),
          message: `${bindingTo(binding)} from ${quote(binding.source)} names it, but it is not declared, so the binding cannot be made.`,
          fix: "Declare it, or correct the name.",
        };
      }
    }
  },
});

const headersIgnored = defineRule({
  id: "headers-ignored",
  levels: ["warning"],
  summary: "A headers binding on a routing key, or on an `x-` header without `all-with-x` or `any-with-x`.",
  *find(context) {
    for (const [exchange, binding] of bindingsOf(context, "headers")) {
      const { needs, conditions, skipped } = headerRule(binding);
      const isEmpty = conditions.length === 0;
      const hasOnlyKey = isEmpty && skipped.length === 0 && !["", "#"].includes(binding.routingKey);
      if ((skipped.length === 0 && !hasOnlyKey) || (isEmpty && needs === "any")) continue;
      const ignored = hasOnlyKey
        ? "a routing key, which a headers exchange ignores"
        : `${quote(skipped[0])}, which is skipped as it starts with "x-"`;
      const result = isEmpty ? "every message" : needs === "all" ? "more than it says" : "less than it says";
      yield {
        level: "warning",
        object: exchange,
        cause: `${hasOnlyKey} ${result}`,
        message: `${bindingTo(binding)} asks for ${ignored}, so it matches ${result}.`,
        fix: hasOnlyKey ? "Bind by headers, or use a direct exchange." : `Set x-match to "${needs}-with-x".`,
        example:
          needs === "all" && !hasOnlyKey
            ? tried(context, binding, sampleFor(exchange, binding)?.message, "delivered")
            : undefined,
      };
    }
  },
});

const bindingMatchesNothing = defineRule({
  id: "binding-matches-nothing",
  levels: ["warning"],
  summary: "An `any` binding with no header that counts.",
  *find(context) {
    for (const [exchange, binding] of bindingsOf(context, "headers")) {
      const { needs, conditions, skipped } = headerRule(binding);
      if (needs !== "any" || conditions.length > 0) continue;
      const headers = Object.fromEntries(skipped.map((name) => [name, binding.arguments[name] ?? ""]));
      const message = { exchange: exchange.name, key: binding.routingKey, ...(skipped.length > 0 && { headers }) };
      yield {
        level: "warning",
        object: exchange,
        cause: String(skipped.length > 0),
        message: `${bindingTo(binding)} needs any one of its headers, and ${skipped.length > 0 ? 'those that start with "x-" are skipped' : "has none"}, so it matches nothing.`,
        fix:
          skipped.length > 0
            ? 'Set x-match to "any-with-x".'
            : 'Add a header, or set x-match to "all" to match everything.',
        example: tried(context, binding, message, "missed"),
      };
    }
  },
});

const wildcardOnDirect = defineRule({
  id: "wildcard-on-direct",
  levels: ["warning"],
  summary: "`*` or `#` in a binding of a direct exchange.",
  *find(context) {
    for (const [exchange, binding] of bindingsOf(context, "direct")) {
      if (!topicWords(binding.routingKey).some((word) => word === "*" || word === "#")) continue;
      yield {
        level: "warning",
        object: exchange,
        message: `${bindingTo(binding)} has the key ${quote(binding.routingKey)}, but a direct exchange has no wildcards, so only that very key matches.`,
        fix: "Use a topic exchange, or bind each key.",
        example: tried(
          context,
          binding,
          { exchange: exchange.name, key: withWildcardsFilled(binding.routingKey) },
          "missed",
        ),
      };
    }
  },
});

export const BINDING_RULES = [bindingDangling, headersIgnored, bindingMatchesNothing, wildcardOnDirect];
