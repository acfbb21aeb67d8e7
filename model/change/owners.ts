// What a stack records as its own on a broker, beside what other stacks have recorded.

import type { VhostPlan } from "../plan/combine";
import type { PlannedObject, ProtectionGroup } from "../plan/planner";
import type { Permissions } from "../rabbitmq/definitions";
import { mergedPermissions, type Rights } from "../rabbitmq/permissions";
import { ownersIn, type StackRecord } from "../rabbitmq/records";
import { append, groupBy } from "../util/collections";

/** Routes and wait queues come and go with the delays, and belong to whoever owns the queue. */
function isClaimed({ removal, stableName, kind, group, object }: PlannedObject): boolean {
  if (kind !== "binding") return removal !== "retain";
  return (
    removal === "delete" && stableName === undefined && object.destination === group.name && group.kind !== "redelivery"
  );
}

export class Owners {
  /** This stack's records, under any name that it has had. */
  readonly ours: StackRecord[];
  private readonly winners: Map<string, StackRecord>;
  private readonly recorded: Set<string>;
  private readonly foreignRights = new Map<string, Rights[]>();

  constructor(
    readonly stack: string,
    formerNames: string[],
    records: StackRecord[],
  ) {
    const names = new Set([stack, ...formerNames]);
    const renamed = records.map((record) => (names.has(record.stack) ? { ...record, stack } : record));
    this.ours = renamed.filter((record) => record.stack === stack);
    this.winners = ownersIn(renamed, stack);
    this.recorded = new Set(this.ours.flatMap(({ says, objects }) => (says === "owns" ? objects : [])));
    for (const { rights, objects } of renamed.filter((record) => record.stack !== stack)) {
      if (rights !== undefined) for (const identity of objects) append(this.foreignRights, identity, rights);
    }
  }

  isRecordedAsOurs(identity: string): boolean {
    return this.recorded.has(identity);
  }

  /** Permissions have no one owner. */
  otherOwner(identity: string): string | undefined {
    const owner = identity.startsWith("permissions ") ? undefined : this.winners.get(identity)?.stack;
    return owner === this.stack ? undefined : owner;
  }

  isShared(user: string): boolean {
    return this.foreignRights.has(`permissions ${user}`);
  }

  /** What the user must be allowed, once this stack gives it `own`. */
  permissionsOf(user: string, own?: Rights): Permissions {
    return mergedPermissions(user, [...(this.foreignRights.get(`permissions ${user}`) ?? []), ...(own ? [own] : [])]);
  }

  /** What all the stacks together have given a shared user so far. */
  recordedPermissions(user: string): Permissions {
    return this.permissionsOf(user, this.ours.find(({ objects }) => objects.includes(`permissions ${user}`))?.rights);
  }

  /** One record for each group. */
  recordsFor({ objects }: VhostPlan): Map<ProtectionGroup, StackRecord> {
    const groups = [...groupBy(objects.filter(isClaimed), ({ group }) => group)];
    return new Map(
      groups.map(([group, members]) => {
        const identities = members.map(({ identity }) => identity).sort();
        const generations = identities.map((identity) => {
          const generation = identity.startsWith("permissions ") ? 1 : (this.winners.get(identity)?.generation ?? 1);
          return this.otherOwner(identity) === undefined ? generation : generation + 1;
        });
        const record: StackRecord = {
          stack: this.stack,
          says: "owns",
          objects: identities,
          generation: Math.max(...generations),
        };
        for (const { kind, object } of members) {
          if (kind === "permissions")
            record.rights = { configure: object.configure, write: object.write, read: object.read };
        }
        return [group, record];
      }),
    );
  }
}
