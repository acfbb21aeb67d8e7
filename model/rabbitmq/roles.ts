// The arguments by which our objects are known on a broker, with no Pulumi state at hand.
// They are permanent: changing one would replace every queue that has it.

import type { Table } from "./definitions";

const ROLE_ARGUMENT = "x-topology-role";
const SERVES_ARGUMENT = "x-topology-serves";

/** The tag that says which topology a user belongs to. Tags are split at commas, so its parts are encoded. */
export function userTag(vhost: string, topology: string): string {
  return ["rabbitmq-topology", vhost, topology].map(encodeURIComponent).join(":");
}

const HOLDING_ROLES = ["unroutable", "parked", "unprocessed"] as const;
const ROLES = [
  ...HOLDING_ROLES,
  "work",
  // The plumbing of a work queue.
  "retry",
  "first",
  "park",
  "replay",
  "wait",
  "return",
  // The plumbing of a redelivery chain.
  "delayed",
  "longest",
  "delay",
  "control",
] as const;

export type Role = (typeof ROLES)[number];

export interface Marker {
  role: Role;
  /**
   * A work queue and its plumbing: the work queue. A chain's objects: the primary exchange.
   * An unroutable fanout and its queues: the fanout.
   */
  serves: string;
}

/**
 * An exchange that applications publish to has a role and serves nothing, so it is no plumbing to `markerOf`.
 * Unlike the rest it may lack this: an application that finds it missing declares it again.
 */
export const PRIMARY_MARK = { [ROLE_ARGUMENT]: "primary" };

export function isPrimary(object: { arguments: Table }): boolean {
  return object.arguments[ROLE_ARGUMENT] === PRIMARY_MARK[ROLE_ARGUMENT];
}

export function marker(role: Role, serves: string): Record<string, string> {
  return { [ROLE_ARGUMENT]: role, [SERVES_ARGUMENT]: serves };
}

/** Undefined for other people's objects, and for the exchanges that applications publish to. */
export function markerOf(object: { arguments: Table }): Marker | undefined {
  const role = ROLES.find((known) => known === object.arguments[ROLE_ARGUMENT]);
  const serves = object.arguments[SERVES_ARGUMENT];
  return role !== undefined && typeof serves === "string" ? { role, serves } : undefined;
}

export function isHoldingRole(role: Role | undefined): boolean {
  return HOLDING_ROLES.some((holding) => holding === role);
}

export function isMarkerArgument(key: string): boolean {
  return key === ROLE_ARGUMENT || key === SERVES_ARGUMENT;
}
