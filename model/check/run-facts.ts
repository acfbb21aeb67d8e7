import type { Named } from "./terms";

/** Queues and exchanges that leave the declaration together. The first is the one that the user removed. */
export interface Retirement {
  objects: [Named, ...Named[]];
  isProtected: boolean;
}

/** A queue or an exchange that `forceDestroy` would delete, and that someone else's messages lead into. */
export interface Obstacle {
  object: Named;
  /** The queue or exchange that they come from. */
  from: Named;
  owner?: string;
}

/** Something that could drop a message during the run, whatever the order of these changes. */
export interface Unordered {
  object: Named;
  changes: "of its policies" | "routes that lead to it";
}

export interface Depth {
  /** The queue's. */
  name: string;
  /** Undefined where the broker did not say. */
  messages?: number;
}

/** An object that a plan needs, and that Pulumi would delete with a plain resource: one that the program constructs by hand. */
export interface Deletion {
  object: Named;
  /** Such as: queue "billing". */
  description: string;
  /** The resource's name in the program. */
  logicalName: string;
  /** Why it would be replaced. Undefined if it has left the program. */
  edits?: string[];
  /** No plan needs it, and it leaves in a run that takes over its neighbours. */
  isOverlooked?: boolean;
  depths: Depth[];
}

/** What a run knows from the records of all stacks. Objects go by their identities. */
export interface RunFacts {
  isOurs(identity: string): boolean;
  isProtected(identity: string): boolean;
  /** This stack has retired it. */
  isRetired(identity: string): boolean;
  /** The name of the plain resource that holds it, in the state. */
  plainHolder(identity: string): string | undefined;
  /** That resource has left the program, so a component may take the object over. */
  isLetGo(identity: string): boolean;
  otherOwner(identity: string): string | undefined;
  /** Other stacks have recorded rights that they give this user. */
  isShared(user: string): boolean;
  /** The vhosts that components were deployed in, where that is not this one. */
  formerVhosts: { vhost: string; protect: boolean; forceDestroy: boolean }[];
  retirements: Retirement[];
  obstacles: Obstacle[];
  unordered: Unordered[];
  /** Whether bindings may wait for this exchange, which another team has yet to deploy. */
  mayAwait(exchange: string): boolean;
  /** Messages by queue, where they were read. */
  depths: Map<string, number>;
}
