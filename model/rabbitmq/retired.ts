// What the records say is retired, as far as they can be believed.

import type { Definitions, StackRecord } from "./definitions";
import { identify } from "./identity";
import { forwardingPolicyName } from "./moves";
import { ownersIn } from "./records";
import { markerOf } from "./roles";

/** The identities of a vhost's queues, exchanges and policies, and of what it refers to. */
export function identitiesIn({ queues, exchanges, policies, references }: Definitions): string[] {
  return [
    ...queues.map(({ name }) => identify("queue", name)),
    ...exchanges.map(({ name }) => identify("exchange", name)),
    ...policies.map(({ name }) => identify("policy", name)),
    ...references.map(({ kind, name }) => identify(kind, name)),
  ];
}

/** What a stack owns, and what `declared` has or refers to, is in use whatever an older record says. */
export function claimedIn(live: Definitions, declared?: Definitions): Set<string> {
  return new Set([...ownersIn(live.records).keys(), ...(declared ? identitiesIn(declared) : [])]);
}

/** The record of each retired object, by its identity. */
export function retiredIn(live: Definitions, declared?: Definitions): Map<string, StackRecord> {
  const records = (live.records ?? []).filter(({ says }) => says === "retired");
  if (records.length === 0) return new Map();
  const claimed = claimedIn(live, declared);
  // A queue of ours has a marker, a binding from its replay exchange, or a forwarding policy. Any other has only taken the name.
  const waysBack = new Set(live.exchanges.filter((one) => markerOf(one)?.role === "replay").map(({ name }) => name));
  const served = new Set(live.bindings.flatMap(({ source, destination }) => (waysBack.has(source) ? destination : [])));
  const policies = new Set(live.policies.map(({ name }) => name));
  const queues = live.queues.filter(
    (queue) => markerOf(queue) || served.has(queue.name) || policies.has(forwardingPolicyName(queue.name)),
  );
  const present = new Set(identitiesIn({ ...live, queues, references: [] }));
  return new Map(
    records.flatMap((record) =>
      record.objects
        .filter((identity) => present.has(identity) && !claimed.has(identity))
        .map((identity) => [identity, record] as const),
    ),
  );
}
