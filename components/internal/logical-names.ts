// The names of children in Pulumi's state. They are frozen: the provider adopts what exists and deletes without
// asking, so a child under a new name would take over the live object, and the old name would then delete it.

import { canonicalJson } from "../../model/rabbitmq/definitions";
import type { Part, Unit } from "../../model/plan/planner";

/** The component's name comes first and unchanged, which is how Pulumi carries an alias down to children. */
export function logicalName(component: string, ...terms: string[]): string {
  return [component, ...terms.map((term) => term.replace(/[%:]/g, encodeURIComponent))].join(":");
}

export function partName(component: string, part: Part): string {
  if (part.kind !== "binding") return logicalName(component, part.kind, part.object.name);
  if (part.slot !== undefined) return logicalName(component, "route", part.unit.kind, part.unit.name, part.slot);

  const { source, destinationType, destination, routingKey, arguments: table } = part.object;
  const conditions = Object.keys(table)
    .sort()
    .map((key) => `${key.replace(/[\\=]/g, "\\$&")}=${canonicalJson(table[key] ?? null)}`);
  return logicalName(component, "binding", source, destinationType, destination, `[${routingKey}]`, ...conditions);
}

export function guardName(component: string, unit: Unit): string {
  return logicalName(component, "guard", unit.kind, unit.name);
}
