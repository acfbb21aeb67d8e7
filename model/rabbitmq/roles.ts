// What a queue or an exchange is for, and the arguments that say so on a broker, with no Pulumi state at hand.
// The arguments and the roles' names are permanent: changing one would replace every queue that has it.

import type { Table } from "./definitions";

interface RoleTraits {
  /** A queue of this role keeps its messages until someone takes them. */
  isHolding?: true;
  /** A queue of this role passes each message on after a delay. */
  isWait?: true;
  /** The role of any queue that an exchange of this role is bound to. */
  feeds?: "unroutable" | "expired" | "parked" | "unprocessed";
  /** For plumbing, the role of the object that it is a detail of. */
  partOf?: "work" | "delayed" | "control";
  /** The bindings of an exchange of this role follow the declared delays and counts, so a run rewrites them. */
  isRerouted?: true;
  /** It comes and goes with a setting, which protection must not refuse. */
  isOptional?: true;
  /** The alternate exchange of an exchange of this role is the primary, and so no place for failures. */
  leadsBack?: true;
}

const ROLES = {
  work: {},
  /** A fanout and its queues. */
  unroutable: { isHolding: true, feeds: "unroutable" },
  /** A fanout and its queue, for what expires in one unroutable queue. */
  expired: { isHolding: true, feeds: "expired", isOptional: true },
  parked: { isHolding: true },
  unprocessed: { isHolding: true },
  /** A queue that gets only failed messages, and passes none on. It has no marker. */
  "dead-letter": { isHolding: true },
  /** Someone else's queue that lasts only as long as its client, such as one for replies. */
  temporary: {},

  /** A queue and two fanouts, which hold a queue's messages while `migrate` makes it anew. */
  moving: { isHolding: true },
  /** A queue that records that `migrate` has closed the vhost. */
  paused: {},

  // The plumbing of a work queue.
  retry: { partOf: "work", isRerouted: true },
  first: { partOf: "work", isRerouted: true },
  park: { partOf: "work", feeds: "parked" },
  replay: { partOf: "work" },
  wait: { partOf: "work", isWait: true },
  return: { partOf: "work" },

  // The plumbing of a redelivery chain.
  delayed: {},
  longest: { partOf: "delayed", isRerouted: true },
  delay: { partOf: "delayed", isWait: true },
  control: { feeds: "unprocessed", isRerouted: true, leadsBack: true },
  gate: { partOf: "control", isOptional: true, isRerouted: true },
  pass: { partOf: "control", isOptional: true, leadsBack: true },
  stop: { partOf: "control", isOptional: true, feeds: "unprocessed", isRerouted: true, leadsBack: true },
} satisfies Record<string, RoleTraits>;

export type Role = keyof typeof ROLES;

export function traitsOf(role: Role | undefined): RoleTraits {
  return role === undefined ? {} : ROLES[role];
}

/** Wait queues and return exchanges follow the delays. No record lists one in use, and `prune` knows them by their markers. */
export const followsDelays = (role: Role | undefined): boolean => role === "return" || traitsOf(role).isWait === true;

const ROLE_ARGUMENT = "x-topology-role";
const SERVES_ARGUMENT = "x-topology-serves";

export interface Marker {
  role: Role;
  /**
   * A work queue and its plumbing: the work queue. A chain's objects: the primary exchange.
   * An unroutable fanout, its queues and what they expire to: the fanout.
   */
  serves: string;
}

export function marker(role: Role, serves: string): Record<string, string> {
  return { [ROLE_ARGUMENT]: role, [SERVES_ARGUMENT]: serves };
}

/** Undefined for other people's objects, and for the exchanges that applications publish to. */
export function markerOf(object: { arguments: Table }): Marker | undefined {
  const { [ROLE_ARGUMENT]: role, [SERVES_ARGUMENT]: serves } = object.arguments;
  const isRole = typeof role === "string" && Object.hasOwn(ROLES, role);
  return isRole && typeof serves === "string" ? { role: role as Role, serves } : undefined;
}

/** A declared dead-letter queue is known by a policy of this name, which it can gain while it holds messages. */
export const deadLetterPolicyName = (queue: string): string => `${queue}.dead-letters`;

export function isMarkerArgument(key: string): boolean {
  return key === ROLE_ARGUMENT || key === SERVES_ARGUMENT;
}

/**
 * An exchange that applications publish to has a role and serves nothing, so it is no plumbing to `markerOf`.
 * Unlike the rest it may lack this: an application that finds it missing declares it again.
 */
export const PRIMARY_MARK = { [ROLE_ARGUMENT]: "primary" };

export function isPrimary(object: { arguments: Table }): boolean {
  return object.arguments[ROLE_ARGUMENT] === PRIMARY_MARK[ROLE_ARGUMENT];
}

/** The tag that says which topology a user belongs to. Tags are split at commas, so its parts are encoded. */
export function userTag(vhost: string, topology: string): string {
  return ["rabbitmq-topology", vhost, topology].map(encodeURIComponent).join(":");
}

/** Whether a tag is that of any topology in this vhost. */
export function isUserTag(tag: string, vhost: string): boolean {
  return tag.startsWith(userTag(vhost, ""));
}
