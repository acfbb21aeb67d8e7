// Judges a run: its plan, laid over what the broker holds.

import { type Finding, isAbout, reviewSource } from "../check";
import type { BrokerFacts } from "../check/broker-facts";
import { Ownership } from "../check/ownership";
import type { Named } from "../check/terms";
import type { VhostPlan } from "../plan/combine";
import { limitsPolicyName } from "../plan/patterns/queue";
import { bindingIdentity, type Definitions } from "../rabbitmq/definitions";
import { identify, identityOfBinding } from "../rabbitmq/identity";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import { exactPattern } from "../util/text";
import { withCarriedKeys } from "./carried-keys";
import { staleRoutes } from "./stale-routes";

/** With no state to say: a run removes the routes that follow delays and counts, and a queue's limits, unless it declares them. */
function presumedGoing(live: Definitions, plan: VhostPlan): Set<string> {
  const limits = new Map(plan.definitions.queues.map(({ name }) => [limitsPolicyName(name), exactPattern(name)]));
  return new Set([
    ...staleRoutes(live, plan).map(identityOfBinding),
    ...live.policies
      .filter(({ name, pattern }) => limits.get(name) === pattern)
      .map(({ name }) => identify("policy", name)),
  ]);
}

/** The vhost as the run will leave it. `going` has the identities of the bindings and policies that it deletes. */
export function afterRun(live: Definitions, plan: VhostPlan, going = presumedGoing(live, plan)): Definitions {
  const { definitions: planned } = plan;
  function over<T>(theirs: T[], ours: T[], identity: (item: T) => string): T[] {
    const replaced = new Set(ours.map(identity));
    return [...ours, ...theirs.filter((item) => !replaced.has(identity(item)))];
  }
  const byName = ({ name }: { name: string }) => name;

  const bindings =
    going.size === 0 ? live.bindings : live.bindings.filter((binding) => !going.has(identityOfBinding(binding)));
  const policies = live.policies.filter(({ name }) => !going.has(identify("policy", name)));
  const present = new VhostIndex(live);

  return {
    vhost: live.vhost,
    version: live.version ?? planned.version,
    exchanges: over(live.exchanges, planned.exchanges, byName),
    queues: over(live.queues, planned.queues, byName),
    bindings: over(bindings, planned.bindings, bindingIdentity),
    policies: withCarriedKeys(over(policies, planned.policies, byName), plan, live.version),
    operatorPolicies: live.operatorPolicies,
    references: planned.references.filter((reference) => reference.kind === "queue" || !present.find(reference)),
  };
}

/** The findings that concern a plan, and that it does not accept. With no broker, they are those of `check`. */
export function reviewRun(plan: VhostPlan, broker?: BrokerFacts): Finding[] {
  return reviewSource({ definitions: broker ? afterRun(broker.definitions, plan) : plan.definitions, plan, broker })
    .findings;
}

/** Of the findings for a whole vhost, those that one of its plans should report. */
export function findingsFor(plan: VhostPlan, combined: VhostPlan, findings: Finding[]): Finding[] {
  if (findings.length === 0) return findings;
  const [own, whole] = [new Ownership(plan), new Ownership(combined)];
  const isConcerned = (object: Named) =>
    object.kind === "vhost" || own.declares(object) || (own.refersTo(object) && !whole.declares(object));
  return findings.filter(
    (finding) =>
      isAbout("Changes")(finding) ||
      finding.objects.some(isConcerned) ||
      finding.policies.some((name) => own.declaresPolicy(name)),
  );
}
