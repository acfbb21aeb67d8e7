// The names of children in Pulumi's state. They are frozen: the provider adopts what exists and deletes without
// asking, so a child under a new name would take over the live object, and the old name would then delete it.
// A name is the component's, a colon, and a key. The key is the same in whichever component the object is declared.

import type { VhostPlan } from "../plan/combine";
import type { PlannedObject, ProtectionGroup } from "../plan/planner";
import { canonicalJson } from "../rabbitmq/definitions";

type GroupName = Pick<ProtectionGroup, "kind" | "name">;

export const VHOST_KEY = "vhost";
export const RECORDS_KEY = "records";

function keyOf(...terms: string[]): string {
  return terms.map((term) => term.replace(/[%:]/g, encodeURIComponent)).join(":");
}

export function termsOf(key: string): string[] {
  return key.split(":").map((term) => term.replace(/%25|%3A/g, decodeURIComponent));
}

/** The component's name comes first and unchanged, which is how Pulumi carries an alias down to children. */
export function logicalName(component: string, key: string): string {
  return `${component}:${key}`;
}

export function objectKey(planned: PlannedObject): string {
  if (planned.kind !== "binding") return keyOf(planned.kind, planned.object.name);
  if (planned.stableName !== undefined)
    return keyOf("route", planned.group.kind, planned.group.name, planned.stableName);

  const { source, destinationType, destination, routingKey, arguments: table } = planned.namedAs ?? planned.object;
  const conditions = Object.keys(table)
    .sort()
    .map((key) => `${key.replace(/[\\=]/g, "\\$&")}=${canonicalJson(table[key] ?? null)}`);
  return keyOf("binding", source, destinationType, destination, `[${routingKey}]`, ...conditions);
}

export function guardKey({ kind, name }: GroupName): string {
  return keyOf("guard", kind, name);
}

const RELEASED = "released:";

/**
 * What a run lets go of moves to a key that is not `taken`. The object may be gone by the next run, so if that
 * declares it again, Pulumi must create it, and not find it in the state.
 */
export function releasedKey(key: string, taken: Set<string>): string {
  return taken.has(RELEASED + key) ? releasedKey(RELEASED + key, taken) : RELEASED + key;
}

export function declaredKey(key: string): string {
  return key.startsWith(RELEASED) ? declaredKey(key.slice(RELEASED.length)) : key;
}

/** For each group, the one whose guard stands in front of it. An application must stay free to go, so it has another's. */
export function guardedGroup({ objects }: VhostPlan): (group: ProtectionGroup) => ProtectionGroup {
  const shelter = objects.find(({ group }) => group.protect)?.group;
  return (group) => (group.kind === "application" ? (shelter ?? group) : group);
}
