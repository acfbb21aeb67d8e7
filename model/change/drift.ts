// What has gone wrong on a broker since a stack was deployed.

import { type Finding, reviewSource } from "../check";
import type { VhostPlan } from "../plan/combine";
import type { Definitions } from "../rabbitmq/definitions";

/** The errors that concern the plan, and that it does not accept. */
export function drift(plan: VhostPlan, live: Definitions): Finding[] {
  return reviewSource({ definitions: { ...live, isLive: true }, plan }).findings.filter(
    ({ level }) => level === "error",
  );
}
