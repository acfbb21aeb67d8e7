// The names of children in Pulumi's state. They are frozen: the provider adopts what exists and deletes without
// asking, so a child under a new name would take over the live object, and the old name would then delete it.

import { canonicalJson } from "../rabbitmq/definitions";
import type { PlannedObject, ProtectionGroup } from "../plan/planner";

/** The component's name comes first and unchanged, which is how Pulumi carries an alias down to children. */
export function logicalName(component: string, ...terms: string[]): string {
  return [component, ...terms.map((term) => term.replace(/[%:]/g, encodeURIComponent))].join(":");
}

export function objectName(component: string, planned: PlannedObject): string {
  if (planned.kind !== "binding") return logicalName(component, planned.kind, planned.object.name);
  if (planned.stableName !== undefined)
    return logicalName(component, "route", planned.group.kind, planned.group.name, planned.stableName);

  const { source, destinationType, destination, routingKey, arguments: table } = planned.namedAs ?? planned.object;
  const conditions = Object.keys(table)
    .sort()
    .map((key) => `${key.replace(/[\\=]/g, "\\$&")}=${canonicalJson(table[key] ?? null)}`);
  return logicalName(component, "binding", source, destinationType, destination, `[${routingKey}]`, ...conditions);
}

export function guardName(component: string, group: ProtectionGroup): string {
  return logicalName(component, "guard", group.kind, group.name);
}
