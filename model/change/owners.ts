// What a stack records as its own on a broker, beside what other stacks have recorded.

import type { VhostPlan } from "../plan/combine";
import type { PlannedObject } from "../plan/planner";
import { DELAYED_EXCHANGE_TYPE, type Permissions, type Rights, type StackRecord } from "../rabbitmq/definitions";
import { endsOf, identify, parseIdentity } from "../rabbitmq/identity";
import { mergedPermissions } from "../rabbitmq/permissions";
import { plumbingOf } from "../rabbitmq/plumbing";
import { ownersIn } from "../rabbitmq/records";
import { followsDelays, markerOf } from "../rabbitmq/roles";
import { append, groupBy } from "../util/collections";

/** A component of the program. */
export interface Component {
  /** Its class and its name, such as "Topology shop". */
  id: string;
  plan: VhostPlan;
}

/** The routes within a work queue's or a chain's plumbing follow the delays, and belong to whoever owns their ends. */
function claimedBy({ objects }: VhostPlan): PlannedObject[] {
  const markers = new Map(
    objects.flatMap(({ kind, object, identity }) =>
      // The plugin's exchange has no routes that a run rewrites.
      (kind === "queue" || kind === "exchange") && object.type !== DELAYED_EXCHANGE_TYPE
        ? [[identity, markerOf(object)]]
        : [],
    ),
  );
  return objects.filter(({ kind, object, identity, isListed }) => {
    if (kind !== "binding" || isListed) return !followsDelays(markers.get(identity)?.role);
    const [source, destination] = endsOf(object);
    const [from, to] = [source, destination].map((end) => plumbingOf({ marker: markers.get(end) }));
    return from === undefined || (from !== to && from !== destination);
  });
}

export const objectsIn = (records: StackRecord[]): Set<string> => new Set(records.flatMap(({ objects }) => objects));

export class Owners {
  /** This stack's records, under any name that it has had. */
  readonly ours: StackRecord[];
  private readonly winners: Map<string, StackRecord>;
  /** By identity, whether it is protected. What a failed run claimed beside the last is there too. */
  private readonly recorded = new Map<string, boolean>();
  private readonly foreignRights = new Map<string, Rights[]>();

  constructor(
    readonly stack: string,
    formerNames: string[],
    records: StackRecord[] = [],
  ) {
    const names = new Set([stack, ...formerNames]);
    const renamed = records.map((record) => (names.has(record.stack) ? { ...record, stack } : record));
    this.ours = renamed.filter((record) => record.stack === stack);
    this.winners = ownersIn(renamed, stack);
    for (const { objects, protect = true } of this.saying("owns", "leaving"))
      for (const identity of objects) this.recorded.set(identity, protect || this.isProtected(identity));
    for (const { says, rights, objects } of renamed.filter((record) => record.stack !== stack)) {
      if (says === "owns" && rights) for (const identity of objects) append(this.foreignRights, identity, rights);
    }
  }

  saying(...kinds: StackRecord["says"][]): StackRecord[] {
    return this.ours.filter(({ says }) => kinds.includes(says));
  }

  record(says: StackRecord["says"], objects: Iterable<string>, more: Partial<StackRecord> = {}): StackRecord {
    return { stack: this.stack, says, objects: [...objects].sort(), generation: 1, ...more };
  }

  isOurs(identity: string): boolean {
    return this.recorded.has(identity);
  }

  isProtected(identity: string): boolean {
    return this.recorded.get(identity) === true;
  }

  /** Permissions have no one owner. */
  otherOwner(identity: string): string | undefined {
    const owner = this.winners.get(identity)?.stack;
    return owner === undefined || owner === this.stack || parseIdentity(identity).kind === "permissions"
      ? undefined
      : owner;
  }

  isShared(user: string): boolean {
    return this.foreignRights.has(identify("permissions", user));
  }

  /** What the user must be allowed, once this stack gives it `own`. */
  permissionsOf(user: string, own?: Rights): Permissions {
    return mergedPermissions(user, [
      ...(this.foreignRights.get(identify("permissions", user)) ?? []),
      ...(own ? [own] : []),
    ]);
  }

  /** What all the stacks together have given a user. Undefined if none has. */
  recordedPermissions(user: string): Permissions | undefined {
    const own = this.saying("owns", "leaving").find(({ objects }) => objects.includes(identify("permissions", user)));
    return own || this.isShared(user) ? this.permissionsOf(user, own?.rights) : undefined;
  }

  /** The record that a component's latest `Revision` wrote. */
  deployment(component: string): StackRecord | undefined {
    return this.saying("deployed").find((record) => record.component === component);
  }

  /** A component's claim: one record for each of its groups. */
  claimOf({ id: component, plan }: Component): StackRecord[] {
    return [...groupBy(claimedBy(plan), ({ group }) => group)].map(([{ protect }, members]) => {
      const generations = members.map(({ kind, identity }) => {
        const generation = kind === "permissions" ? 1 : (this.winners.get(identity)?.generation ?? 1);
        return this.otherOwner(identity) === undefined ? generation : generation + 1;
      });
      const identities = members.map(({ identity }) => identity);
      const record = this.record("owns", identities, { generation: Math.max(...generations), component, protect });
      for (const { kind, object } of members) {
        if (kind === "permissions")
          record.rights = { configure: object.configure, write: object.write, read: object.read };
      }
      return record;
    });
  }
}
