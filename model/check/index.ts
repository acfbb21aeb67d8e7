// Finds the ways in which a topology can lose, duplicate, strand or endlessly retry a message.

import type { AcceptArgs } from "../declaration/arguments";
import type { VhostPlan } from "../plan/combine";
import type { Definitions } from "../rabbitmq/definitions";
import { cached, groupBy } from "../util/collections";
import { nearest, quote } from "../util/text";
import { CheckContext } from "./context";
import { type Finding, LEVELS, PREVIEW_RULES } from "./finding";
import type { Rule, RuleMatch } from "./rule";
import * as bindings from "./rules/bindings";
import * as deadLetters from "./rules/dead-letters";
import * as exchanges from "./rules/exchanges";
import * as policies from "./rules/policies";
import * as queues from "./rules/queues";

export { type Example, type Finding, formatFinding, type Level, LEVELS } from "./finding";

/** Findings of one level come in this order, so causes stand before their effects. */
export const RULES: readonly Rule[] = [
  policies.policyShadowed,
  policies.policyTie,
  policies.policyPassedOver,
  bindings.brokerTooOld,
  bindings.bindingDangling,
  exchanges.alternateMissing,
  exchanges.alternateDrops,
  exchanges.delayedAlternate,
  exchanges.limitBypassed,
  deadLetters.deadLetterMissing,
  deadLetters.deadLetterUnroutable,
  deadLetters.deadLetterCycle,
  queues.atLeastOnceOff,
  queues.ttlDrops,
  queues.overflowDrops,
  queues.queueExpires,
  queues.deliveryLimitDrops,
  bindings.headersIgnored,
  bindings.bindingMatchesNothing,
  bindings.wildcardOnDirect,
  exchanges.deadEnd,
  exchanges.unroutableDropped,
  exchanges.defaultExchange,
  exchanges.delayedDrops,
  exchanges.delayedPlugin,
  deadLetters.endlessRetry,
  deadLetters.retryDuplicates,
  deadLetters.sharedWaitQueue,
  queues.deadLetterRefused,
  queues.rejectedDropped,
  queues.transient,
  policies.policyUnanchored,
  policies.policyWillDrop,
  policies.argumentOverrides,
  queues.deadLetterLossy,
  policies.deadLetterByPolicy,
  policies.cannotTell,
];

export interface CheckOptions {
  /** The policies that we declare. Without this, any policy that names exactly one of our queues counts as its own. */
  ownPolicies?: ReadonlySet<string>;
}

export interface Review {
  findings: Finding[];
  accepted: (Finding & { reason: string })[];
  /** A sentence for each acceptance that matches no finding. */
  unused: string[];
}

/** The findings that are not accepted, worst first. */
export function check(definitions: Definitions, accept: AcceptArgs[] = [], options: CheckOptions = {}): Finding[] {
  return review(definitions, accept, options).findings;
}

/** An acceptance names an object, or a policy and so every object that the policy harms. */
export function review(definitions: Definitions, accept: AcceptArgs[] = [], options: CheckOptions = {}): Review {
  const context = new CheckContext(definitions, options.ownPolicies);
  const acceptedByRule = groupBy(accept, ({ rule }) => rule);
  const used = new Set<AcceptArgs>();
  const findings: Finding[] = [];
  const accepted: Review["accepted"] = [];

  for (const rule of RULES) {
    const byName = groupBy(acceptedByRule.get(rule.id) ?? [], ({ name }) => name);
    const reasonFor = ({ object, policies = [] }: RuleMatch) => {
      const entries = [object, ...policies].flatMap(({ name }) => byName.get(name) ?? []);
      for (const entry of entries) used.add(entry);
      return entries[0]?.reason;
    };
    for (const [reason, matches] of groupBy(rule.find(context), reasonFor)) {
      for (const finding of merge(rule, definitions.vhost, matches)) {
        if (reason === undefined) findings.push(finding);
        else accepted.push({ ...finding, reason });
      }
    }
  }
  return {
    findings: worstFirst(findings),
    accepted,
    unused: accept.filter((entry) => !used.has(entry) && !PREVIEW_RULES.some((id) => id === entry.rule)).map(whyUnused),
  };
}

export function worstFirst(findings: Finding[]): Finding[] {
  const order = new Map(RULES.map(({ id }, position) => [id, position]));
  const rank = ({ level, rule }: Finding) => LEVELS.indexOf(level) * RULES.length + (order.get(rule) ?? 0);
  return findings.toSorted((a, b) => rank(a) - rank(b) || b.objects.length - a.objects.length);
}

/** One finding for each cause. An object that one cause touches at two levels is listed at the worse. */
function merge(rule: Rule, vhost: string, matches: RuleMatch[]): Finding[] {
  const findings = new Map<string, { finding: Finding; policies: Set<string> }>();
  const seen = new Set<string>();
  const rank = ({ level }: RuleMatch) => LEVELS.indexOf(level);
  for (const { level, object, cause = "", message, fix, example, policies = [] } of matches.sort(
    (a, b) => rank(a) - rank(b),
  )) {
    const { kind, name } = object;
    const identity = JSON.stringify([cause, kind, name]);
    if (seen.has(identity)) continue;
    seen.add(identity);
    const group = cached(findings, `${level} ${cause}`, () => ({
      finding: {
        rule: rule.id,
        level,
        vhost,
        kind,
        name,
        message,
        fix,
        ...(example && { example }),
        objects: [],
        policies: [],
      },
      policies: new Set<string>(),
    }));
    group.finding.objects.push({ kind, name });
    for (const policy of policies) group.policies.add(policy.name);
  }
  return [...findings.values()].map(({ finding, policies }) => ({ ...finding, policies: [...policies] }));
}

function whyUnused({ rule, name }: AcceptArgs): string {
  const ids = RULES.map(({ id }) => id);
  if (ids.includes(rule))
    return `${quote(name)} has no finding of ${rule} here. Keep the acceptance only if a preview needs it.`;
  const meant = nearest(rule, ids);
  return `There is no rule ${quote(rule)} to accept.${meant === undefined ? "" : ` Did you mean ${quote(meant)}?`}`;
}

/** A vhost as a stack file, an export or a broker gives it. */
export function reviewSource({ definitions, plan }: { definitions: Definitions; plan?: VhostPlan }): Review {
  return review(definitions, plan?.accept);
}
