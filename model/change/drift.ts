// What has gone wrong on a broker since a stack was deployed.

import { type Finding, reviewSource } from "../check";
import type { VhostPlan } from "../plan/combine";
import type { Definitions } from "../rabbitmq/definitions";
import { afterRun } from "./run";

/** The errors that the plan does not accept: what differs from it, and what would still be wrong once that is restored. */
export function drift(plan: VhostPlan, deployed: Definitions): Finding[] {
  const { findings } = reviewSource({ definitions: afterRun(deployed, plan), plan, deployed });
  return findings.filter(({ level }) => level === "error");
}
