// Policies that do not do what they seem to.

import type { Policy } from "../../rabbitmq/definitions";
import { cached } from "../../util/collections";
import { MATCHERS } from "../../rabbitmq/routing/matchers";
import { compilePattern, type NameTest } from "../../rabbitmq/routing/pattern";
import { contenders, nameTied, ranked, tied } from "../../rabbitmq/routing/policies";
import type { Place } from "../../rabbitmq/routing/vhost";
import { quote } from "../../util/text";
import type { Example } from "../finding";
import type { Rule } from "../rule";
import { straightTo } from "../samples";
import type { Survey } from "../context";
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

const places = ({ exchanges, queues }: Survey) => [...exchanges, ...queues];
const setsFallback = ({ definition }: Policy, { kind }: Place) => Object.hasOwn(definition, KEYS[kind][0]);
const lacksFallback = ({ fallback }: Place) => fallback.value === undefined && fallback.doubt === undefined;
const failures = ({ kind }: Place) => (kind === "queue" ? "rejected and expired messages" : "unroutable messages");

function doubtfulKey(place: Place): string | undefined {
  return KEYS[place.kind].find((key) => place.settings.get(key).doubt !== undefined);
}

/** It is where failures end, or is our plumbing, or would be harmed by one. */
function needsNoFallback(survey: Survey, place: Place): boolean {
  if (place.kind === "queue") return survey.isHolding(place) || place.type === "stream";
  return place.isDelayed || place.marker !== undefined || (place.type === "fanout" && survey.fallbacks.has(place));
}

function failureExample(survey: Survey, place: Place): Example | undefined {
  if (place.kind === "exchange") return strayExample(survey, place);
  return { ...straightTo(place), queue: place.name, action: "reject", fate: "lost" };
}

export const policyShadowed: Rule = {
  id: "policy-shadowed",
  *find(survey) {
    for (const place of places(survey)) {
      const [winner, ...rest] = place.settings.matches.filter(({ certain }) => certain).map(({ policy }) => policy);
      const loser = rest.find((policy) => setsFallback(policy, place));
      if (!winner || !loser || !lacksFallback(place) || needsNoFallback(survey, place)) continue;
      const isMisaimed = place.kind === "exchange" && winner.applyTo === "all";
      yield {
        level: "error",
        object: place,
        cause: `${place.kind} ${winner.name}`,
        policies: [winner, loser],
        message: `Policy ${ranked(winner)} outranks ${ranked(loser)}, and only one applies, so ${failures(place)} are dropped.`,
        fix: `Narrow the pattern of ${quote(winner.name)}, or ${isMisaimed ? 'give it apply-to "queues"' : `add ${KEYS[place.kind][0]} to it`}.`,
        example: failureExample(survey, place),
      };
    }
  },
};

export const policyTie: Rule = {
  id: "policy-tie",
  *find(survey) {
    for (const place of places(survey)) {
      for (const matches of [place.settings.matches, place.settings.operatorMatches]) {
        const policies = tied(matches);
        if (policies.length === 0) continue;
        const differs = (key: string) =>
          policies.some(({ definition }) => definition[key] !== policies[0]?.definition[key]);
        const key = KEYS[place.kind].find((candidate) => differs(candidate) && place.settings.get(candidate).doubt);
        const isFallback = key === KEYS[place.kind][0];
        if (key === undefined || (isFallback && place.marker && needsNoFallback(survey, place))) continue;
        const isOperator = matches === place.settings.operatorMatches;
        const names = nameTied(policies);
        yield {
          level: isFallback ? "error" : "warning",
          object: place,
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
  *find(survey) {
    const { regular } = survey.index.policies;
    for (const queue of survey.queues) {
      if (needsNoFallback(survey, queue) || !lacksFallback(queue)) continue;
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
        example: failureExample(survey, queue),
      };
    }
  },
};

export const policyUnanchored: Rule = {
  id: "policy-unanchored",
  *find(survey) {
    const atStart = new Map<Policy, NameTest>();
    for (const place of places(survey)) {
      const { policy } = place.settings;
      if (policy === undefined || !KEYS[place.kind].some((key) => Object.hasOwn(policy.definition, key))) continue;
      const { pattern } = policy;
      // One anchor, or a separator at the start, shows that matching a part of a name is meant.
      if (/^(?:$|\^|\\\.|[-_:])|\$$/.test(pattern)) continue;
      const meant = pattern.replaceAll("\\.", ".");
      const isLonger = meant !== place.name && survey.index.find({ kind: place.kind, name: meant }) !== undefined;
      const isInside = () => cached(atStart, policy, () => compilePattern(`^(?:${pattern})`))(place.name) === false;
      if (!isLonger && !isInside()) continue;
      yield {
        level: "warning",
        object: place,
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
  *find(survey) {
    for (const place of places(survey)) {
      const { policy } = place.settings;
      const [key] = KEYS[place.kind];
      const { value, from } = place.fallback;
      if (policy === undefined || place.marker !== undefined || from !== "argument") continue;
      if (!setsFallback(policy, place) || policy.definition[key] === value) continue;
      yield {
        level: "note",
        object: place,
        cause: policy.name,
        policies: [policy],
        message: `Its argument sends ${failures(place)} to ${quote(value)}, although policy ${quote(policy.name)} names ${quote(policy.definition[key])} and is shown as applied.`,
        fix: "Leave it out of the policy's pattern, or declare it again without the argument.",
      };
    }
  },
};

export const deadLetterByPolicy: Rule = {
  id: "dead-letter-by-policy",
  *find(survey) {
    for (const queue of survey.queues) {
      const { policy } = queue.fallback;
      if (policy === undefined || survey.isHolding(queue)) continue;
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
  *find(survey) {
    for (const place of places(survey)) {
      if (place.kind === "exchange" && !place.isReference && !MATCHERS.has(place.routingType ?? "")) {
        yield {
          level: "note",
          object: place,
          cause: `type ${place.type}`,
          message: `Cannot tell how an exchange of type ${quote(place.type)} routes, so messages are not followed through it.`,
          fix: "Try it on a broker.",
        };
      }
      for (const matches of [place.settings.matches, place.settings.operatorMatches]) {
        const unsure = matches.find(({ certain }) => !certain)?.policy;
        const key = unsure && contenders(matches).includes(unsure) ? doubtfulKey(place) : undefined;
        if (unsure === undefined || key === undefined) continue;
        yield {
          level: "note",
          object: place,
          cause: `policy ${unsure.name}`,
          policies: matches === place.settings.matches ? [unsure] : [],
          message: `Cannot tell whether the pattern of policy ${quote(unsure.name)} matches this name, so its ${key} is not checked.`,
          fix: "Write a shorter pattern, without lookaround or backreferences.",
        };
      }
    }
  },
};
