// Policies that do not do what they seem to.

import type { Policy } from "../../rabbitmq/definitions";
import { MATCHERS } from "../../rabbitmq/routing/matchers";
import { compilePattern, type NameTest } from "../../rabbitmq/routing/pattern";
import { contenders, nameTied, ranked, tied } from "../../rabbitmq/routing/policies";
import type { RoutingNode } from "../../rabbitmq/routing/vhost";
import { cached } from "../../util/collections";
import { quote } from "../../util/text";
import type { CheckContext } from "../context";
import type { Example } from "../finding";
import type { Rule } from "../rule";
import { straightTo } from "../samples";
import { strayExample } from "./exchanges";

/** The keys that decide what happens to a message, with the one that keeps failures first. */
const KEYS = {
  exchange: ["alternate-exchange"],
  queue: [
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "dead-letter-strategy",
    "overflow",
    "message-ttl",
    "expires",
    "max-length",
    "max-length-bytes",
    "delivery-limit",
  ],
} as const;

const nodes = ({ exchanges, queues }: CheckContext) => [...exchanges, ...queues];
const setsFallback = ({ definition }: Policy, { kind }: RoutingNode) => Object.hasOwn(definition, KEYS[kind][0]);
const lacksFallback = ({ fallback }: RoutingNode) => fallback.value === undefined && fallback.doubt === undefined;
const failures = ({ kind }: RoutingNode) =>
  kind === "queue" ? "rejected and expired messages" : "unroutable messages";

function doubtfulKey(node: RoutingNode): string | undefined {
  return KEYS[node.kind].find((key) => node.settings.get(key).doubt !== undefined);
}

/** It is where failures end, or is our plumbing, or would be harmed by one. */
function needsNoFallback(context: CheckContext, node: RoutingNode): boolean {
  if (node.kind === "queue") return node.isHolding || node.type === "stream";
  return node.isDelayed || node.marker !== undefined || (node.type === "fanout" && context.fallbacks.has(node));
}

function failureExample(context: CheckContext, node: RoutingNode): Example | undefined {
  if (node.kind === "exchange") return strayExample(context, node);
  return { ...straightTo(node), queue: node.name, action: "reject", fate: "lost" };
}

export const policyShadowed: Rule = {
  id: "policy-shadowed",
  *find(context) {
    for (const node of nodes(context)) {
      const [winner, ...rest] = node.settings.matches.filter(({ certain }) => certain).map(({ policy }) => policy);
      const loser = rest.find((policy) => setsFallback(policy, node));
      if (!winner || !loser || !lacksFallback(node) || needsNoFallback(context, node)) continue;
      const isMisaimed = node.kind === "exchange" && winner.applyTo === "all";
      yield {
        level: "error",
        object: node,
        cause: `${node.kind} ${winner.name}`,
        policies: [winner, loser],
        message: `Policy ${ranked(winner)} outranks ${ranked(loser)}, and only one applies, so ${failures(node)} are dropped.`,
        fix: `Narrow the pattern of ${quote(winner.name)}, or ${isMisaimed ? 'give it apply-to "queues"' : `add ${KEYS[node.kind][0]} to it`}.`,
        example: failureExample(context, node),
      };
    }
  },
};

export const policyTie: Rule = {
  id: "policy-tie",
  *find(context) {
    for (const node of nodes(context)) {
      for (const matches of [node.settings.matches, node.settings.operatorMatches]) {
        const policies = tied(matches);
        if (policies.length === 0) continue;
        const differs = (key: string) =>
          policies.some(({ definition }) => definition[key] !== policies[0]?.definition[key]);
        const key = KEYS[node.kind].find((candidate) => differs(candidate) && node.settings.get(candidate).doubt);
        const isFallback = key === KEYS[node.kind][0];
        if (key === undefined || (isFallback && node.marker && needsNoFallback(context, node))) continue;
        const isOperator = matches === node.settings.operatorMatches;
        const names = nameTied(policies);
        yield {
          level: isFallback ? "error" : "warning",
          object: node,
          cause: `${isOperator} ${names}`,
          policies: isOperator ? [] : policies,
          message: `${isOperator ? "Operator policies" : "Policies"} ${names} have the same priority and differ in ${key}. The broker applies one of them, and may change its choice.`,
          fix: "Give them different priorities, or merge them.",
        };
      }
    }
  },
};

export const policyPassedOver: Rule = {
  id: "policy-passed-over",
  *find(context) {
    const { regular } = context.index.policies;
    for (const queue of context.queues) {
      if (needsNoFallback(context, queue) || !lacksFallback(queue)) continue;
      const { policy, certain } = queue.settings.aimed[0] ?? {};
      const key = policy && regular.unsupportedKey(policy, queue);
      if (!policy || !certain || key === undefined || !setsFallback(policy, queue)) continue;
      yield {
        level: "warning",
        object: queue,
        cause: policy.name,
        policies: [policy],
        message: `A ${queue.type} queue does not support ${key}, so the broker passes over the whole of policy ${quote(policy.name)}, and ${failures(queue)} are dropped.`,
        fix: `Remove ${key} from the policy, or write one policy for each type of queue.`,
        example: failureExample(context, queue),
      };
    }
  },
};

export const policyUnanchored: Rule = {
  id: "policy-unanchored",
  *find(context) {
    const atStart = new Map<Policy, NameTest>();
    for (const node of nodes(context)) {
      const { policy } = node.settings;
      if (policy === undefined || !KEYS[node.kind].some((key) => Object.hasOwn(policy.definition, key))) continue;
      const { pattern } = policy;
      // One anchor, or a separator at the start, shows that matching a part of a name is meant.
      if (/^(?:$|\^|\\\.|[-_:])|\$$/.test(pattern)) continue;
      const meant = pattern.replaceAll("\\.", ".");
      const isLonger = meant !== node.name && context.index.find({ kind: node.kind, name: meant }) !== undefined;
      const isInside = () => cached(atStart, policy, () => compilePattern(`^(?:${pattern})`))(node.name) === false;
      if (!isLonger && !isInside()) continue;
      yield {
        level: "warning",
        object: node,
        cause: policy.name,
        policies: [policy],
        message: `Policy ${quote(policy.name)} applies here because its pattern, ${quote(pattern)}, matches a part of the name.`,
        fix: "If that is not meant, anchor the pattern with ^ and $.",
      };
    }
  },
};

/** Queues that clients declare come and go, and an export may show only the policy that awaits them. */
export const policyWillDrop: Rule = {
  id: "policy-will-drop",
  *find({ definitions, index }) {
    const aimed = new Set(
      [...index.queues.values()].flatMap(({ settings }) => settings.aimed.map(({ policy }) => policy)),
    );
    for (const policy of definitions.policies) {
      if (aimed.has(policy) || ["exchanges", "streams"].includes(policy.applyTo)) continue;
      const { "dead-letter-exchange": wayOut, overflow = "drop-head" } = policy.definition;
      const lengths = overflow === "drop-head" ? ["max-length", "max-length-bytes"] : [];
      const risky = ["expires", ...(wayOut === undefined ? ["message-ttl", ...lengths] : [])];
      const keys = risky.filter((key) => Object.hasOwn(policy.definition, key));
      if (keys.length === 0) continue;
      yield {
        level: "note",
        object: { kind: "policy", name: policy.name },
        policies: [policy],
        message: `It matches no queue here. One that it does match can lose messages to its ${keys.join(" and ")}.`,
        fix: 'For messages that matter, remove expires, set a dead-letter exchange, and set overflow to "reject-publish".',
      };
    }
  },
};

export const argumentOverrides: Rule = {
  id: "argument-overrides",
  *find(context) {
    for (const node of nodes(context)) {
      const { policy } = node.settings;
      const [key] = KEYS[node.kind];
      const { value, from } = node.fallback;
      if (policy === undefined || node.marker !== undefined || from !== "argument") continue;
      if (!setsFallback(policy, node) || policy.definition[key] === value) continue;
      yield {
        level: "note",
        object: node,
        cause: policy.name,
        policies: [policy],
        message: `Its argument sends ${failures(node)} to ${quote(value)}, although policy ${quote(policy.name)} names ${quote(policy.definition[key])} and is shown as applied.`,
        fix: "Leave it out of the policy's pattern, or declare it again without the argument.",
      };
    }
  },
};

export const deadLetterByPolicy: Rule = {
  id: "dead-letter-by-policy",
  *find(context) {
    for (const queue of context.queues) {
      const { policy } = queue.fallback;
      if (policy === undefined || queue.isHolding) continue;
      yield {
        level: "note",
        object: queue,
        policies: [policy],
        message: `Its dead-letter exchange is held in policy ${quote(policy.name)}, so any new policy of higher priority turns dead-lettering off without a word.`,
        fix: "Set x-dead-letter-exchange as an argument, or run this check whenever a policy changes.",
      };
    }
  },
};

export const cannotTell: Rule = {
  id: "cannot-tell",
  *find(context) {
    for (const node of nodes(context)) {
      if (node.kind === "exchange" && !node.isReference && !MATCHERS.has(node.routingType ?? "")) {
        yield {
          level: "note",
          object: node,
          cause: `type ${node.type}`,
          message: `Cannot tell how an exchange of type ${quote(node.type)} routes, so messages are not followed through it.`,
          fix: "Try it on a broker.",
        };
      }
      for (const matches of [node.settings.matches, node.settings.operatorMatches]) {
        const unsure = matches.find(({ certain }) => !certain)?.policy;
        const key = unsure && contenders(matches).includes(unsure) ? doubtfulKey(node) : undefined;
        if (unsure === undefined || key === undefined) continue;
        yield {
          level: "note",
          object: node,
          cause: `policy ${unsure.name}`,
          policies: matches === node.settings.matches ? [unsure] : [],
          message: `Cannot tell whether the pattern of policy ${quote(unsure.name)} matches this name, so its ${key} is not checked.`,
          fix: "Write a shorter pattern, without lookaround or backreferences.",
        };
      }
    }
  },
};
