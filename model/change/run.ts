// Judges a run: its plan, laid over what the broker holds.

import { type Finding, reviewSource } from "../check";
import type { BrokerFacts } from "../check/broker-facts";
import type { Named } from "../check/finding";
import { Ownership } from "../check/ownership";
import type { VhostPlan } from "../plan/combine";
import { limitsPolicyName } from "../plan/patterns/queue";
import { bindingIdentity, type Definitions } from "../rabbitmq/definitions";
import { markerOf, traitsOf } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import { exactPattern } from "../util/text";

/** The vhost as the run will leave it. */
export function afterRun(live: Definitions, { definitions: planned }: VhostPlan): Definitions {
  function over<T>(theirs: T[], ours: T[], identity: (item: T) => string): T[] {
    const replaced = new Set(ours.map(identity));
    return [...ours, ...theirs.filter((item) => !replaced.has(identity(item)))];
  }
  const byName = ({ name }: { name: string }) => name;

  // The run removes these where it does not declare them again: the routes that follow delays and counts, and a queue's limits.
  const rerouted = new Set(
    planned.exchanges.filter((exchange) => traitsOf(markerOf(exchange)?.role).isRerouted).map(byName),
  );
  const limits = new Map(planned.queues.map(({ name }) => [limitsPolicyName(name), exactPattern(name)]));
  const bindings = live.bindings.filter(({ source }) => !rerouted.has(source));
  const policies = live.policies.filter(({ name, pattern }) => limits.get(name) !== pattern);
  const present = new VhostIndex(live);

  return {
    vhost: live.vhost,
    version: live.version ?? planned.version,
    exchanges: over(live.exchanges, planned.exchanges, byName),
    queues: over(live.queues, planned.queues, byName),
    bindings: over(bindings, planned.bindings, bindingIdentity),
    policies: over(policies, planned.policies, byName),
    operatorPolicies: live.operatorPolicies,
    references: planned.references.filter((reference) => present.find(reference) === undefined),
  };
}

/** The findings that concern a plan, and that it does not accept. With no broker, they are those of `check`. */
export function reviewRun(plan: VhostPlan, broker?: BrokerFacts): Finding[] {
  return reviewSource({ definitions: broker ? afterRun(broker.definitions, plan) : plan.definitions, plan, broker })
    .findings;
}

/** Of the findings for a whole vhost, those that one of its plans should report. */
export function findingsFor(part: VhostPlan, whole: Ownership, findings: Finding[]): Finding[] {
  const own = new Ownership(part);
  const isConcerned = (object: Named) =>
    object.kind === "vhost" || own.declares(object) || (own.refersTo(object) && !whole.declares(object));
  return findings.filter(
    ({ objects, policies }) => objects.some(isConcerned) || policies.some((name) => own.declaresPolicy(name)),
  );
}
