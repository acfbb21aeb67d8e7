// What a comparison of two vhosts takes and gives. `diff --json` prints the latter.

import type { Content, Definitions, Permissions, Table, Value } from "../../rabbitmq/definitions";
import type { Selection } from "../../rabbitmq/routing/regions";

export type { Selection };

export interface VhostSide {
  definitions: Definitions;
  /** They are compared only if both sides have them. */
  permissions?: Permissions[];
  /** All that a stack declares. Its users' tags, topic permissions and vhost settings are compared with another stack's. */
  declared?: Content[];
}

/** The messages that an example stands for. */
export interface Coverage extends Selection {
  except?: Selection[];
  /** It may hold for only some of them, and no list of exceptions says which. */
  inPart?: true;
}

export interface RouteChange {
  /** Where the message is published. */
  exchange: string;
  /** An example, with `headers`. */
  key: string;
  headers?: Table;
  /** The queues that get it, sorted. */
  before: string[];
  after: string[];
  /** Those of them that get it only through an alternate exchange. */
  caught: { before: string[]; after: string[] };
  /** False if more queues may get it, on either side. */
  certain: boolean;
  scope: Coverage;
  /** A change with a wider scope says the same, and differs only in other queues that get it on both sides. */
  implied?: true;
}

export interface BindingSummary {
  destination: string;
  key: string;
  arguments?: Table;
}

/** An exchange at which something changes, with an effect that cannot be told in full. */
export interface Doubt {
  exchange: string;
  reason: string;
  bound: BindingSummary[];
  unbound: BindingSummary[];
}

export interface SettingChange {
  /** A chain has the name of its primary exchange. */
  kind: "queue" | "exchange" | "chain" | "user" | "vhost";
  name: string;
  /** A policy's key, or one of ours, such as `retry-delays`. Durations are in milliseconds, and null is none. */
  setting: string;
  before: Value;
  after: Value;
}

export interface PermissionChange {
  user: string;
  right: "configure" | "write" | "read";
  /** The patterns. Null where the user has no permissions in the vhost. */
  before: string | null;
  after: string | null;
  /** The queues and exchanges that only one of the patterns matches. */
  granted: string[];
  revoked: string[];
}

export interface NameChanges {
  added: string[];
  removed: string[];
}

export interface Difference {
  vhost: string;
  changes: RouteChange[];
  doubts: Doubt[];
  settings: SettingChange[];
  permissions: PermissionChange[];
  /** Without wait queues, and without the holding queue that comes with a new queue. */
  queues: NameChanges;
  /** Those that clients can publish to. */
  exchanges: NameChanges;
}
