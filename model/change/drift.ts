// What has gone wrong on a broker since a stack was deployed.

import { type Finding, reviewSource } from "../check";
import type { VhostPlan } from "../plan/combine";
import { definitionsOf, type PlannedObject } from "../plan/planner";
import { type Definitions, emptyDefinitions } from "../rabbitmq/definitions";
import { asDeployed } from "./carried-keys";
import { afterRun } from "./run";

/** The errors that the plan does not accept: what differs from it, and what would still be wrong once that is restored. */
export function drift(plan: VhostPlan, deployed: Definitions): Finding[] {
  const definitions = afterRun(deployed, plan);
  const { findings } = reviewSource({ definitions, plan: asDeployed(plan, definitions), deployed });
  return findings.filter(({ level }) => level === "error");
}

/** Which of a plan's objects, that a run has just deployed, the broker lacks. A managed service may add keys to a policy. */
export function undeployed(whole: VhostPlan, objects: PlannedObject[], live: Definitions): Finding[] {
  const plan = { ...whole, objects, definitions: definitionsOf(live.vhost, objects, []) };
  const declared = new Map(plan.definitions.policies.map(({ name, definition }) => [name, definition]));
  const policies = live.policies.map((policy) => ({
    ...policy,
    definition: Object.fromEntries(
      Object.entries(policy.definition).filter(([key]) => declared.get(policy.name)?.[key] !== undefined),
    ),
  }));
  const { findings } = reviewSource({
    definitions: emptyDefinitions(live.vhost),
    plan,
    deployed: { ...live, policies },
  });
  return findings.filter(
    ({ rule, kind }) => rule === "object-missing" || (rule === "object-changed" && kind === "policy"),
  );
}
