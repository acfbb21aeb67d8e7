// A vhost as `pulumi up` leaves it, records and all.

import { createBinding, deleteBinding } from "../../client/changes";
import { readDefinitions } from "../../client/read";
import { planTopology } from "../../model/plan";
import { bindingIdentity, type Definitions, type StackRecord } from "../../model/rabbitmq/definitions";
import { recordBinding, recordsExchange } from "../../model/rabbitmq/records";
import { groupBy } from "../../model/util/collections";
import type { Vhost } from "./broker";
import { topology } from "./topologies";

export const STACK = "acme/shop/dev";

const isListed = ({ kind }) => ["queue", "exchange", "policy"].includes(kind);
const record = (stack: string, says, objects): StackRecord => ({
  stack,
  says,
  generation: 1,
  objects: objects.filter(isListed).map(({ identity }) => identity),
});

/** After `before` and then `after` are deployed. What left is retired, group by group, without the bindings into it. */
export function afterEdit(before, after = before, { stack = STACK, name = "shop" } = {}): Definitions {
  const [old, now] = [planTopology(name, before), planTopology(name, after)];
  const planned = new Set(now.objects.map(({ identity }) => identity));
  const left = old.objects.filter(({ identity }) => !planned.has(identity));
  const plumbing = new Map(
    left.flatMap(({ kind, object, group }) =>
      kind === "exchange" && object.arguments["x-topology-serves"] ? [[object.name, group]] : [],
    ),
  );
  const staying = left.filter(({ kind, object }) => kind !== "binding" || plumbing.has(object.source));
  const units = groupBy(left.filter(isListed), ({ group }) => `${group.kind} ${group.name}`);
  return {
    ...topology(
      now.definitions,
      ...staying.map(({ kind, object }) => ({ [kind === "policy" ? "policies" : `${kind}s`]: [object] })),
    ),
    references: [],
    records: [
      record(stack, "owns", now.objects),
      ...[...units.values()].map((objects) => record(stack, "retired", objects)),
    ],
  };
}

/** Brings a real vhost from the one to the other. */
export async function edit(vhost: Vhost, before, after = before, owner = {}) {
  const { management } = vhost.broker;
  const [old, now] = [afterEdit(before, before, owner), afterEdit(before, after, owner)];
  await vhost.load({ ...now, exchanges: [...now.exchanges, recordsExchange(now.records[0].stack)] });
  for (const entry of now.records) await createBinding(management, vhost.name, recordBinding(entry));
  const bindingsOf = ({ bindings, records }: Definitions) => [...bindings, ...records.map(recordBinding)];
  const staying = new Set(bindingsOf(now).map(bindingIdentity));
  for (const binding of bindingsOf(old)) {
    if (!staying.has(bindingIdentity(binding))) await deleteBinding(management, vhost.name, binding);
  }
}

export async function retiredRecords(vhost: Vhost) {
  const { records = [] } = await readDefinitions(vhost.broker.management, vhost.name);
  return records.filter(({ says }) => says === "retired");
}
