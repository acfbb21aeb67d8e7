// A queue that another `replaces` forwards what it still gets. How depends on the arguments that it has, which no plan
// knows, and forwarding must outlast the declaration. So a run does this itself, and `prune` ends it.

import type { VhostPlan } from "../plan/combine";
import { LOSSLESS_KEYS, PARKING_PRIORITY } from "../plan/patterns/parking-policy";
import { allOf } from "../plan/patterns/bindings";
import { identityOfBinding } from "../plan/planner";
import { type Binding, type Definitions, type Policy, QUEUE_TYPES } from "../rabbitmq/definitions";
import { forwardingPolicyName, forwardOf } from "../rabbitmq/moves";
import { keyTraits } from "../rabbitmq/policy-keys";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { exactPattern } from "../util/text";

export interface Forwarding {
  old: RoutingNode;
  /** The queue that replaces it. */
  successor: string;
  policy: Policy;
  /** Where our own argument sends the old queue's dead letters, this takes the expired ones on. */
  bridges: Binding[];
}

export interface Replacement extends Forwarding {
  /** The bindings that no stack declares, each with the same to the new queue. */
  swings: { from: Binding; to: Binding }[];
}

const BY_EXPIRY = allOf({ "x-last-death-reason": "expired" });

function bridgesFrom(index: VhostIndex, old: RoutingNode, replay: string): Binding[] {
  const retry = old.fallback.from === "argument" && old.hasOurParking ? index.fallbackOf(old) : undefined;
  const source = retry?.fallbackName;
  return source === undefined
    ? []
    : [{ source, destination: replay, destinationType: "exchange", routingKey: "", arguments: BY_EXPIRY }];
}

function policyFor({ name, type, settings }: RoutingNode, replay: string): Policy {
  const harmless = Object.entries(settings.policy?.definition ?? {}).filter(
    ([key]) => keyTraits(key)?.needs === "mirroredQueues",
  );
  return {
    name: forwardingPolicyName(name),
    pattern: exactPattern(name),
    applyTo: type === "quorum" ? QUEUE_TYPES.quorum : QUEUE_TYPES.classic,
    priority: PARKING_PRIORITY + 1,
    definition: {
      ...Object.fromEntries(harmless),
      "message-ttl": 0,
      "dead-letter-exchange": replay,
      ...(type === "quorum" && LOSSLESS_KEYS),
    },
  };
}

/** `isSeenTo` says whether some stack declares a binding, or this run deletes it. */
export function replacementsIn(
  before: VhostIndex,
  { objects }: VhostPlan,
  isSeenTo: (identity: string) => boolean,
): Replacement[] {
  return objects.flatMap(({ kind, object, replaces, group }) => {
    const old = replaces === undefined ? undefined : before.queues.get(replaces);
    if (old === undefined || kind !== "exchange") return [];
    // Its own retries and replays go on through it.
    const isItsOwn = ({ source }: Binding) => before.exchanges.get(source)?.marker?.serves === old.name;
    const swings = old.incoming
      .filter((binding) => !isItsOwn(binding) && !isSeenTo(identityOfBinding(binding)))
      .map((from) => ({ from, to: { ...from, destination: group.name } }));
    return {
      old,
      successor: group.name,
      policy: policyFor(old, object.name),
      bridges: bridgesFrom(before, old, object.name),
      swings,
    };
  });
}

/** Of the queues that are in use again, those that still forward. */
export function forwardingsToEnd(before: VhostIndex, { definitions }: VhostPlan): Forwarding[] {
  const used = [...definitions.queues, ...definitions.references.filter(({ kind }) => kind === "queue")];
  return used.flatMap(({ name }) => {
    const old = before.queues.get(name);
    const [replay, policy] = [old && forwardOf(before, old), old?.settings.policy];
    if (old === undefined || replay === undefined || policy === undefined) return [];
    return { old, successor: replay.marker?.serves ?? "", policy, bridges: bridgesFrom(before, old, replay.name) };
  });
}

export function withForwarding(live: Definitions, begun: Replacement[], ended: Forwarding[]): Definitions {
  if (begun.length + ended.length === 0) return live;
  const added = begun.flatMap(({ bridges, swings }) => [...bridges, ...swings.map(({ to }) => to)]);
  const gone = [
    ...added,
    ...begun.flatMap(({ swings }) => swings.map(({ from }) => from)),
    ...ended.flatMap(({ bridges }) => bridges),
  ];
  const [bindings, policies] = [
    new Set(gone.map(identityOfBinding)),
    new Set([...begun, ...ended].map(({ policy }) => policy.name)),
  ];
  return {
    ...live,
    bindings: [...live.bindings.filter((binding) => !bindings.has(identityOfBinding(binding))), ...added],
    policies: [...live.policies.filter(({ name }) => !policies.has(name)), ...begun.map(({ policy }) => policy)],
  };
}
