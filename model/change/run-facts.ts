// What the rules need to know of a transition.

import type { Named } from "../check/finding";
import type { Deployed, Retirement, RunFacts } from "../check/run-facts";
import { routesOf } from "../rabbitmq/policy-keys";
import { isPrimary, markerOf } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import { groupBy } from "../util/collections";
import type { Departure } from "./departures";
import { objectKey, VHOST_KEY } from "./logical-names";
import type { StoredChild } from "./state";
import type { Part } from "./succession";
import type { Transition } from "./transition";

/** With no note, a stored child is taken to be protected, unless all that its component declares now is not. */
function isKept({ isKept: noted }: StoredChild, { plan }: Part): boolean {
  return noted ?? (plan.objects.length === 0 || plan.objects.some(({ group }) => group.protect));
}

function retirementOf(unit: string | undefined, members: Departure[]): Retirement[] {
  const nodes = members.flatMap(({ child, host, isHead }) => {
    const { content } = child;
    if (content?.kind !== "queue" && content?.kind !== "exchange") return [];
    // A chain is known by the exchange that consumers publish to.
    const isKnownBy = isHead === true || markerOf(content.object)?.role === "delayed";
    const named = { kind: content.kind, name: content.object.name };
    return [{ named, isKnownBy, isKept: isKept(child, host), role: markerOf(content.object)?.role }];
  });
  const [first, ...rest] = nodes.sort(
    (a, b) =>
      Number(b.isKnownBy) - Number(a.isKnownBy) ||
      Number(b.isKept) - Number(a.isKept) ||
      Number(b.role === "parked") - Number(a.role === "parked"),
  );
  if (first === undefined) return [];
  // A whole fanout goes only when nothing of ours leads to it, and it stays as it is, so there is nothing to refuse.
  // So does the plumbing of a queue whose parking ends, and `fallback-removed` speaks for that.
  const isLeftAsItIs =
    unit?.startsWith("unroutable ") ||
    (!first.isKnownBy && nodes.some(({ role }) => role === "replay") && nodes.some(({ role }) => role === "retry"));
  const isProtected = !isLeftAsItIs && first.isKept;
  return [{ objects: [first.named, ...rest.map(({ named }): Named => named)], isProtected }];
}

/** Only two teams that bind to each other's exchanges have no order to deploy in, and only the first time. */
function awaitable({ plan, succession }: Transition): (exchange: string) => boolean {
  const { definitions } = plan;
  const awaited = new Set(
    succession.children.flatMap(({ record }) => (record?.says === "awaits" ? record.objects : [])),
  );
  const isFirst = succession.children.every(({ content }) => content === undefined);
  return (name) => {
    const index = new VhostIndex(definitions);
    const exchange = index.exchanges.get(name);
    const isNeeded =
      exchange?.incoming.length !== 0 ||
      exchange.outgoing.length === 0 ||
      exchange.settings.matches.some(({ policy }) => policy.pattern.endsWith("$")) ||
      exchange.outgoing.some(
        (binding) => binding.destinationType === "exchange" && index.destinationOf(binding)?.marker,
      ) ||
      definitions.policies.some((policy) => routesOf(policy).includes(name)) ||
      index.nodesInUse.some(({ fallbackName }) => fallbackName === name);
    return !isNeeded && (awaited.has(`exchange ${name}`) || (isFirst && definitions.exchanges.some(isPrimary)));
  };
}

export function runFacts(transition: Transition): RunFacts {
  const { succession, owners, departures, order, situation } = transition;
  const { children, resources, own } = succession;
  const owned = new Set(children.flatMap(({ identity, isReleased }) => (isReleased ? [] : (identity ?? []))));
  const retired = new Set([
    ...children.flatMap(({ identity, isReleased }) => (isReleased ? (identity ?? []) : [])),
    ...owners.ours.flatMap(({ says, objects }) => (says === "retired" ? objects : [])),
  ]);

  const replaced = new Set<string | undefined>(
    situation.plan.objects.flatMap(({ replaces }) => (replaces === undefined ? [] : `queue ${replaces}`)),
  );

  const deployed = new Map<string, Deployed>();
  const policies = departures.map(({ child, host }) => [child, host] as const);
  for (const [part, matched] of resources) {
    for (const planned of part.plan.objects) {
      const child = planned.kind === "binding" ? undefined : matched.get(objectKey(planned));
      if (child?.content === undefined) continue;
      deployed.set(planned.identity, {
        content: child.content,
        isKept: planned.removal === "retain" || isKept(child, part),
      });
      policies.push([child, part]);
    }
  }

  return {
    isOurs: (identity) => owned.has(identity) || owners.isRecordedAsOurs(identity),
    isRetired: (identity) => retired.has(identity),
    plainHolder: (identity) => transition.plain.get(identity)?.logicalName,
    otherOwner: (identity) => owners.otherOwner(identity),
    isShared: (user) => owners.isShared(user),
    deployed,
    formerVhosts: [...own].flatMap(([part, { vhost, children: all }]) => {
      const queues = [...all.values()].filter(({ content, isReleased }) => content?.kind === "queue" && !isReleased);
      if (vhost === undefined || vhost === situation.vhost || all.size === 0) return [];
      return { vhost, isKept: queues.some((child) => isKept(child, part)) };
    }),
    retirements: [
      ...groupBy(
        departures.filter(({ fate }) => fate === "retire"),
        ({ unit }) => unit,
      ),
    ].flatMap(([unit, members]) =>
      // What a queue that is replaced still gets goes on to the new one.
      retirementOf(unit, members).map((one) => (replaced.has(unit) ? { ...one, isProtected: false } : one)),
    ),
    protectedPolicies: new Set(
      policies.flatMap(([child, part]) =>
        child.content?.kind === "policy" && isKept(child, part) ? child.content.object.name : [],
      ),
    ),
    unordered: order.unordered,
    hasCreatedVhost: children.some(({ key }) => key === VHOST_KEY),
    mayAwait: awaitable(transition),
    depths: new Map(),
  };
}
