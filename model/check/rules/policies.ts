// Policies that do not do what they seem to.

import type { Policy } from "../../rabbitmq/definitions";
import { FATE_KEYS, keysSetBy, LIFETIME_KEYS, LIMIT_KEYS, ROUTE_KEY } from "../../rabbitmq/policy-keys";
import { compilePattern, type NameTest } from "../../rabbitmq/routing/pattern";
import { cached } from "../../util/collections";
import { quote } from "../../util/text";
import { defineRule } from "../rule";
import { failuresOf } from "../terms";

const policyUnanchored = defineRule({
  id: "policy-unanchored",
  levels: ["warning"],
  summary: "A pattern that matches inside a name, or matches one object's name and a longer one.",
  *find(context) {
    const atStart = new Map<Policy, NameTest>();
    for (const node of context.nodes) {
      const { policy } = node.settings;
      if (policy === undefined || keysSetBy(policy, FATE_KEYS[node.kind]).length === 0) continue;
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
});

/** Queues that clients declare come and go, and an export may show only the policy that awaits them. */
const policyWillDrop = defineRule({
  id: "policy-will-drop",
  levels: ["note"],
  summary:
    "A policy with a TTL, an expiry, a delivery limit or a dropping length limit that matches no queue in the source.",
  *find({ definitions, index }) {
    const aimed = new Set(
      [...index.queues.values()].flatMap(({ settings }) => settings.aimed.map(({ policy }) => policy)),
    );
    for (const policy of definitions.policies) {
      if (aimed.has(policy) || ["exchanges", "streams"].includes(policy.applyTo)) continue;
      const { "dead-letter-exchange": wayOut, overflow = "drop-head" } = policy.definition;
      // A queue that expires takes its messages with it, whatever its dead-letter exchange.
      const keys = keysSetBy(policy, overflow === "drop-head" ? LIMIT_KEYS : LIFETIME_KEYS).filter(
        (key) => wayOut === undefined || key === "expires",
      );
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
});

const argumentOverrides = defineRule({
  id: "argument-overrides",
  levels: ["note"],
  summary: "An argument that names another alternate or dead-letter exchange than the policy does.",
  *find(context) {
    for (const node of context.nodes) {
      const { policy } = node.settings;
      const key = ROUTE_KEY[node.kind];
      const { value, from } = node.fallback;
      if (policy === undefined || node.marker !== undefined || from !== "argument") continue;
      if (policy.definition[key] === undefined || policy.definition[key] === value) continue;
      yield {
        level: "note",
        object: node,
        cause: policy.name,
        policies: [policy],
        message: `Its argument sends ${failuresOf(node)} to ${quote(value)}, although policy ${quote(policy.name)} names ${quote(policy.definition[key])} and is shown as applied.`,
        fix: "Leave it out of the policy's pattern, or declare it again without the argument.",
      };
    }
  },
});

const deadLetterByPolicy = defineRule({
  id: "dead-letter-by-policy",
  levels: ["note"],
  summary: "Dead-lettering that a new policy of higher priority would turn off.",
  *find(context) {
    for (const queue of context.queues) {
      const { policy } = queue.fallback;
      if (policy === undefined || queue.isHolding || queue.hasOurParking) continue;
      yield {
        level: "note",
        object: queue,
        policies: [policy],
        message: `Its dead-letter exchange is held in policy ${quote(policy.name)}, so any new policy of higher priority turns dead-lettering off without a word.`,
        fix: "Set x-dead-letter-exchange as an argument, or run this check whenever a policy changes.",
      };
    }
  },
});

export const POLICY_RULES = [policyUnanchored, policyWillDrop, argumentOverrides, deadLetterByPolicy];
