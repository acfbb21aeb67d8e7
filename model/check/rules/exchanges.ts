// Messages that an exchange cannot route.

import { releasesWithout } from "../../rabbitmq/capabilities";
import { isBroadcast } from "../../rabbitmq/routing/inferred-roles";
import { describeSource } from "../../rabbitmq/routing/policies";
import type { RoutingNode } from "../../rabbitmq/routing/vhost";
import { quote } from "../../util/text";
import type { CheckContext } from "../context";
import { causedBy, defineRule } from "../rule";
import { MOST_HOPS, sampleFor, strayMessages } from "../samples";
import type { Example } from "../terms";

export function strayExample(context: CheckContext, exchange: RoutingNode): Example | undefined {
  const loss = context.strayLoss(exchange);
  return loss && { ...loss.message, fate: "lost" };
}

const alternateMissing = defineRule({
  id: "alternate-missing",
  levels: ["error", "warning"],
  summary: "An alternate exchange that does not exist. A warning while the bindings match every message.",
  *find(context) {
    for (const exchange of context.exchanges) {
      const { fallback, fallbackName: name } = exchange;
      if (name === undefined || context.index.exchanges.has(name) || exchange.isDelayed) continue;
      const example = strayExample(context, exchange);
      const isIdle = !example && !exchange.isReference && !exchange.properties.internal;
      yield {
        level: isIdle ? "warning" : "error",
        object: exchange,
        ...causedBy(fallback, name),
        message:
          `Its alternate exchange ${quote(name)}, set by ${describeSource(fallback)}, does not exist, so unroutable messages ` +
          (isIdle ? "will be dropped as soon as its bindings leave any." : "are dropped."),
        fix: `Declare ${quote(name)} as a fanout with a queue bound to it, or correct the name.`,
        example,
      };
    }
  },
});

const alternateDrops = defineRule({
  id: "alternate-drops",
  levels: ["error", "warning"],
  summary: "An alternate exchange that is unbound or leads in a circle. A warning if it routes only some messages.",
  *find(context) {
    for (const exchange of context.exchanges) {
      const alternate = context.index.fallbackOf(exchange);
      // What our plumbing drops shows in the rules for dead letters.
      if (alternate === undefined || exchange.marker !== undefined || exchange.isDelayed) continue;
      const loss = context.strayLoss(exchange);
      const last = loss?.hops.at(-1);
      if (loss === undefined || last === undefined || last.end === "missing") continue;
      const isUseless = loss.hops.every(
        (hop, step) => step === 0 || hop.end === "visited" || !context.index.find(hop)?.outgoing.length,
      );
      const why =
        last.end === "visited"
          ? `leads in a circle, back to ${quote(last.name)}, so unroutable messages are dropped`
          : isUseless
            ? "leads to no queue, so unroutable messages are dropped"
            : "does not route every message either, and the rest are dropped";
      yield {
        level: isUseless ? "error" : "warning",
        object: exchange,
        ...causedBy(exchange.fallback),
        cause: alternate.name,
        message: `Its alternate exchange ${quote(alternate.name)} ${why}.`,
        fix: "End the chain of alternate exchanges in a fanout with a queue bound to it.",
        example: { ...loss.message, fate: "lost" },
      };
    }
  },
});

const deadEnd = defineRule({
  id: "dead-end",
  levels: ["warning"],
  summary: "An exchange that drops what another exchange passes to it. The first one's alternate exchange is not used.",
  *find(context) {
    for (const exchange of context.exchanges) {
      if (exchange.fallbackName !== undefined || exchange.marker !== undefined) continue;
      for (const binding of exchange.incoming) {
        const source = context.index.exchanges.get(binding.source);
        if (source?.fallbackName === undefined || source.marker !== undefined) continue;
        const message = sampleFor(source, binding)?.message;
        if (message === undefined) continue;
        const { queues, certain, hops } = context.router.route(message, MOST_HOPS);
        if (queues.length > 0 || !certain || !hops.some((hop) => hop.end === "unmatched" && hop.name === exchange.name))
          continue;
        yield {
          level: "warning",
          object: exchange,
          cause: source.name,
          message: `It drops what it gets from ${quote(source.name)} and cannot route. The alternate exchange of ${quote(source.name)} is not used, since a binding matched.`,
          fix: "Give this exchange an alternate exchange too.",
          example: { ...message, fate: "lost" },
        };
        break;
      }
    }
  },
});

const unroutableDropped = defineRule({
  id: "unroutable-dropped",
  levels: ["warning"],
  summary:
    "An exchange with no alternate exchange, and a message that none of its bindings match. Not one that only temporary queues listen to.",
  *find(context) {
    for (const exchange of context.exchanges) {
      if (exchange.fallbackName !== undefined || exchange.isDelayed || exchange.marker !== undefined) continue;
      // Nobody publishes to a fallback, and the messages that it does get are followed by other rules.
      if (context.fallbacks.has(exchange) || context.wasMeantToFallBack(exchange)) continue;
      if (context.index.ladders.levels.has(exchange) || isBroadcast(context.index, exchange)) continue;
      const example = strayExample(context, exchange);
      if (example === undefined) continue;
      const isUnbound = exchange.outgoing.length === 0;
      yield {
        level: "warning",
        object: exchange,
        cause: String(isUnbound),
        message: isUnbound
          ? "It has no binding and no alternate exchange, so every message is confirmed and dropped."
          : "It has no alternate exchange, so a message that matches no binding is confirmed and dropped.",
        fix: "Give it an alternate exchange, or publish with the mandatory flag and handle returns.",
        example,
      };
    }
  },
});

const defaultExchange = defineRule({
  id: "default-exchange",
  levels: ["warning"],
  summary: "An alternate-exchange policy that matches the default exchange, which ignores it.",
  *find({ index }) {
    const exchange = index.exchanges.get("");
    const setting = exchange?.fallback;
    if (exchange === undefined || setting?.policy === undefined) return;
    const message = strayMessages(exchange).find(({ key }) => !index.queues.has(key));
    yield {
      level: "warning",
      object: exchange,
      ...causedBy(setting),
      message: `Policy ${quote(setting.policy.name)} matches the default exchange, which uses no alternate exchange for what is published to it, so a message for a mistyped queue name is dropped.`,
      fix: "Publish to named exchanges, or with the mandatory flag.",
      example: message && { ...message, fate: "lost" },
    };
  },
});

const delayedAlternate = defineRule({
  id: "delayed-alternate",
  levels: ["error"],
  summary: "An alternate exchange on a delayed exchange, which gets a copy of every delayed message at once.",
  *find({ exchanges, router }) {
    for (const exchange of exchanges) {
      const { fallback, fallbackName: name } = exchange;
      if (!exchange.isDelayed || name === undefined) continue;
      const message = { exchange: exchange.name, key: "", headers: { "x-delay": 60_000 } };
      const { hops } = router.route(message, MOST_HOPS);
      const due = hops.findIndex(({ via }) => via === "delay");
      const queue = hops.slice(0, due).find(({ end }) => end === "queued")?.name;
      yield {
        level: "error",
        object: exchange,
        ...causedBy(fallback),
        message: `This delayed exchange has the alternate exchange ${quote(name)}, set by ${describeSource(fallback)}, which gets a copy of every delayed message at once.`,
        fix: fallback.policy
          ? `Narrow the pattern of ${quote(fallback.policy.name)} to leave it out.`
          : "Declare it without the argument.",
        example: queue === undefined ? undefined : { ...message, queue, fate: "delivered" },
      };
    }
  },
});

const delayedDrops = defineRule({
  id: "delayed-drops",
  levels: ["warning"],
  summary: "A delayed exchange that cannot route every message when it falls due.",
  *find(context) {
    for (const exchange of context.exchanges) {
      const example = exchange.isDelayed && exchange.fallbackName === undefined && strayExample(context, exchange);
      if (!example) continue;
      yield {
        level: "warning",
        object: exchange,
        message:
          "A message that matches no binding when it falls due is dropped, and a delayed exchange cannot use an alternate exchange.",
        fix: "Bind it, for every key, to an ordinary exchange that has an alternate exchange.",
        example,
      };
    }
  },
});

const delayedPlugin = defineRule({
  id: "delayed-plugin",
  levels: ["warning"],
  summary: "Any use of the delayed-message plugin, which keeps one copy on one node and does not run on RabbitMQ 4.3.",
  *find({ exchanges }) {
    for (const exchange of exchanges.filter(({ isDelayed }) => isDelayed)) {
      yield {
        level: "warning",
        object: exchange,
        message: `The delayed-message plugin keeps one copy of each message, on one node, and loses messages when that node fails. It does not run on RabbitMQ ${releasesWithout("delayedMessagePlugin")}.`,
        fix: "Delay with quorum wait queues, which a redelivery chain does by default.",
      };
    }
  },
});

const limitBypassed = defineRule({
  id: "limit-bypassed",
  levels: ["error", "warning"],
  summary:
    "A binding from a chain's delayed exchange that skips the control exchange. A warning for a chain that is not ours.",
  *find({ exchanges, index }) {
    for (const exchange of exchanges) {
      if (!exchange.isDelayed && exchange.marker?.role !== "delayed") continue;
      const ends = exchange.outgoing.map((binding) => index.destinationOf(binding));
      const isControl = (end?: RoutingNode) =>
        end?.marker?.role === "control" || (end?.type === "headers" && end.fallbackName !== undefined);
      if (exchange.marker === undefined && !(exchange.routingType === "fanout" && ends.some(isControl))) continue;
      const other = ends.find((end) => !isControl(end) && end?.marker?.role !== "delay");
      if (other === undefined) continue;
      yield {
        level: exchange.marker || ends.some((end) => end?.marker?.role === "control") ? "error" : "warning",
        object: exchange,
        cause: exchange.name,
        message: `It is bound straight to ${other.kind} ${quote(other.name)}, past the control exchange, so retries are doubled and the redelivery limit never ends them.`,
        fix: `Remove the binding to ${quote(other.name)}.`,
      };
    }
  },
});

export const EXCHANGE_RULES = [
  alternateMissing,
  alternateDrops,
  delayedAlternate,
  limitBypassed,
  deadEnd,
  unroutableDropped,
  defaultExchange,
  delayedDrops,
  delayedPlugin,
];
