// What each queue is for, from its marker or from the exchange of ours that feeds it.

import type { Definitions } from "../rabbitmq/definitions";
import { type Marker, markerOf, type Role } from "../rabbitmq/roles";

const FED_ROLE: Partial<Record<Role, Role>> = { unroutable: "unroutable", park: "parked", control: "unprocessed" };

function marked(objects: Definitions["exchanges" | "queues"]): Map<string, Marker> {
  return new Map(
    objects.flatMap((object) => {
      const found = markerOf(object);
      return found === undefined ? [] : [[object.name, found] as const];
    }),
  );
}

/** In order of name. A queue that was there before us has no marker: it is known by its binding, or by a stack that refers to it. */
export function queueRoles(definitions: Definitions): Map<string, Marker> {
  const roles = marked(definitions.queues);
  const exchanges = marked(definitions.exchanges);
  for (const { source, destination, destinationType } of definitions.bindings) {
    const feeder = exchanges.get(source);
    const role = feeder && FED_ROLE[feeder.role];
    if (feeder && role && destinationType === "queue" && !roles.has(destination)) {
      roles.set(destination, { role, serves: feeder.serves });
    }
  }
  for (const { kind, name } of definitions.references) {
    if (kind === "queue" && !roles.has(name)) roles.set(name, { role: "work", serves: name });
  }
  return new Map([...roles].sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function isWaitRole(role: Role | undefined): boolean {
  return role === "wait" || role === "delay";
}
