// What has gone wrong on a broker since a stack was deployed.

import { type Finding, reviewSource } from "../check";
import type { VhostPlan } from "../plan/combine";
import type { Definitions } from "../rabbitmq/definitions";
import { asDeployed } from "./carried-keys";
import { afterRun } from "./run";

/** The errors that the plan does not accept: what differs from it, and what would still be wrong once that is restored. */
export function drift(plan: VhostPlan, deployed: Definitions): Finding[] {
  const definitions = afterRun(deployed, plan);
  const { findings } = reviewSource({ definitions, plan: asDeployed(plan, definitions), deployed });
  return findings.filter(({ level }) => level === "error");
}
