// What changes in how a queue keeps, retries and parks its messages, and in a redelivery chain.

import { NO_DELIVERY_LIMIT } from "../../plan/patterns/queue";
import type { Table, Value } from "../../rabbitmq/definitions";
import { parseIdentity } from "../../rabbitmq/identity";
import { plumbingOf } from "../../rabbitmq/plumbing";
import { KEYS_THAT_MATTER, ROUTE_KEY } from "../../rabbitmq/policy-keys";
import { expiryIn, followDeaths, type Stay } from "../../rabbitmq/routing/deaths";
import { headerRule } from "../../rabbitmq/routing/matchers";
import type { Setting } from "../../rabbitmq/routing/policies";
import { type Router, Trail } from "../../rabbitmq/routing/router";
import type { RoutingNode } from "../../rabbitmq/routing/vhost";
import { groupBy } from "../../util/collections";
import type { SettingChange } from "./difference";
import { isSame, onwardOf, type Side, type Sides } from "./sides";

/** Stale retry routes multiply a message at every attempt. */
const MOST_RETRY_HOPS = 2000;

function changesBetween(kind: SettingChange["kind"], name: string, before: Table, after: Table): SettingChange[] {
  return [...new Set([...Object.keys(before), ...Object.keys(after)])]
    .map((setting) => ({ kind, name, setting, before: before[setting] ?? null, after: after[setting] ?? null }))
    .filter((change) => !isSame(change.before, change.after));
}

const valueOf = ({ value, doubt }: Setting): Value => (doubt === undefined ? (value ?? null) : `unknown (${doubt})`);
const listOrNone = (list: Value[]): Value => (list.length > 0 ? list : null);

function queueSettings(queue: RoutingNode): Table {
  const { type = null, durable = null, autoDelete = null } = queue.properties;
  const limit = valueOf(queue.deliveryLimit);
  return {
    type,
    durable,
    "auto-delete": autoDelete,
    ...Object.fromEntries(KEYS_THAT_MATTER.queue.map((key) => [key, valueOf(queue.settings.get(key))])),
    "delivery-limit": limit === NO_DELIVERY_LIMIT ? null : limit,
    "max-priority": queue.arguments["x-max-priority"] ?? null,
    "single-active-consumer": queue.arguments["x-single-active-consumer"] === true,
  };
}

function exchangeSettings({ settings, type }: RoutingNode): Table {
  // The alternate exchange shows in where messages go.
  const keys = KEYS_THAT_MATTER.exchange.filter((key) => key !== ROUTE_KEY.exchange);
  return { type: type ?? null, ...Object.fromEntries(keys.map((key) => [key, valueOf(settings.get(key))])) };
}

/** The exchange, and the plumbing of the same queue or chain that it leads to. */
function plumbingFrom({ index }: Router, first: RoutingNode | undefined): RoutingNode[] {
  const served = first && plumbingOf(first);
  const found = new Set(first && served ? [first] : []);
  for (const node of found) {
    for (const next of onwardOf(node).flatMap((name) => index.exchanges.get(name) ?? [])) {
      if (plumbingOf(next) === served) found.add(next);
    }
  }
  return [...found];
}

/** What becomes of a message that a work queue's consumer rejects every time. */
function retrySettings(router: Router, queue: RoutingNode): Table {
  const plumbing = plumbingFrom(router, router.index.fallbackOf(queue));
  if (plumbing.length === 0) return {};
  const trail = new Trail(MOST_RETRY_HOPS);
  const stays = followDeaths(router, trail, router.publish(trail, { exchange: "", key: queue.name }), (at) =>
    at === queue ? "rejected" : at.isWait ? expiryIn(at) : undefined,
  );
  const depthOf = ({ previous }: Stay): number => (previous === undefined ? 0 : 1 + depthOf(previous));
  const attempts = groupBy(
    stays.filter((stay) => stay.queue.isWait),
    depthOf,
  );
  // An attempt has several delays only where stale routes give each a copy.
  const delays = [...attempts.values()].map((waits) => {
    const [only = null, ...more] = new Set(waits.map((stay) => valueOf(stay.queue.settings.get("message-ttl"))));
    return more.length === 0 ? only : [only, ...more].sort((a, b) => Number(a) - Number(b));
  });
  const ends = plumbing.filter(({ marker }) => marker?.role === "park").flatMap(({ outgoing }) => outgoing);
  return { "retry-delays": listOrNone(delays), parking: listOrNone(ends.map(({ destination }) => destination).sort()) };
}

/** Ranges, such as "5-9" and "12+". `counts` has the number after each that any binding names. */
function describeCounts(counts: number[], isStopped: (count: number) => boolean): string[] {
  const turns = counts.filter((count, index) => isStopped(count) !== (index > 0 && isStopped(counts[index - 1] ?? 0)));
  return turns.flatMap((first, index) => {
    const end = turns[index + 1];
    if (index % 2 === 1) return [];
    return end === undefined ? `${first}+` : end === first + 1 ? `${first}` : `${first}-${end - 1}`;
  });
}

/** Found by routing messages through the chain, so that it does not depend on how the limit is enforced. */
function chainSettings(router: Router, members: RoutingNode[]): Table {
  const control = members.find(({ marker }) => marker?.role === "control");
  if (control === undefined) return {};
  const queuesOf = (exchanges: RoutingNode[]) =>
    new Set(
      exchanges
        .flatMap(({ outgoing }) => outgoing.flatMap((binding) => router.index.destinationOf(binding) ?? []))
        .filter(({ kind }) => kind === "queue"),
    );
  const gates = plumbingFrom(router, control);
  const unprocessed = [...queuesOf(gates)].map(({ name }) => name).sort();
  const conditions = gates.flatMap(({ outgoing }) => outgoing.flatMap((binding) => headerRule(binding).conditions));
  const [header] = conditions.map(([name]) => name).sort();
  const named = conditions.flatMap(([, value]) => (typeof value === "number" ? [value, value + 1] : []));
  const counts = [...new Set([0, ...named])].sort((a, b) => a - b);
  const stops = (headers: Table) =>
    router.route({ exchange: control.name, key: "", headers }).queues.some((name) => unprocessed.includes(name));
  const stopped = new Set(counts.filter((count) => header !== undefined && stops({ [header]: count })));

  const waits = [...queuesOf(members)].filter(({ isWait }) => isWait);
  const delays = waits.map(({ settings }) => Number(settings.get("message-ttl").value)).sort((a, b) => a - b);
  const limit = [...stopped][0] ?? null;
  const ranges = describeCounts(counts, (count) => stopped.has(count));
  return {
    "delayed-exchange": members.find(({ marker }) => marker?.role === "delayed")?.name ?? null,
    delays: listOrNone(delays),
    limit,
    "stopped-counts": listOrNone(ranges),
    "count-header": header ?? null,
    "count-required": stops({}),
    "unprocessed-queue": listOrNone(unprocessed),
  };
}

/** The exchanges of each chain, by its primary. */
function chainsOf({ router }: Side): Map<string, RoutingNode[]> {
  const members = [...router.index.exchanges.values()].filter(
    (node) => parseIdentity(plumbingOf(node) ?? "").kind === "exchange",
  );
  return groupBy(members, ({ marker }) => marker?.serves ?? "");
}

function compareChains({ before, after, rerouted }: Sides): SettingChange[] {
  const [earlier, later] = [chainsOf(before), chainsOf(after)];
  return [...new Set([...earlier.keys(), ...later.keys()])].flatMap((primary) => {
    const [left = [], right = []] = [earlier.get(primary), later.get(primary)];
    // The chain of a new exchange changes nothing that anyone had.
    if (before.exchange(primary) === undefined || ![...left, ...right].some(({ name }) => rerouted.has(name)))
      return [];
    return changesBetween("chain", primary, chainSettings(before.router, left), chainSettings(after.router, right));
  });
}

/** The work queues on both sides whose retries or parking may differ. */
function withAlteredPlumbing({ before, after, rerouted, altered }: Sides): Set<string> {
  const exchanges = [...rerouted].flatMap((name) => [before.exchange(name) ?? [], after.exchange(name) ?? []].flat());
  return new Set([
    ...[...exchanges, ...altered.flat()].flatMap(({ marker }) => marker?.serves ?? []),
    ...altered.map(([{ name }]) => name),
  ]);
}

export function compareSettings(sides: Sides): SettingChange[] {
  const { before, after, altered, rerouted } = sides;
  const retries = [...withAlteredPlumbing(sides)].flatMap((name) => {
    const [left, right] = [before, after].map(({ router }) => router.index.queues.get(name));
    if (left === undefined || right === undefined || left.isReference !== right.isReference) return [];
    return changesBetween("queue", name, retrySettings(before.router, left), retrySettings(after.router, right));
  });
  const queues = altered.flatMap(([left, right]) =>
    left.isWait ? [] : changesBetween("queue", left.name, queueSettings(left), queueSettings(right)),
  );
  const exchanges = [...before.router.index.exchanges.values()].flatMap((left) => {
    const right = after.exchange(left.name);
    if (right === undefined || !before.isEntry(left.name) || sides.isSetAlike(left, right)) return [];
    return changesBetween("exchange", left.name, exchangeSettings(left), exchangeSettings(right));
  });
  const chains = rerouted.size > 0 ? compareChains(sides) : [];
  return [...retries, ...queues, ...exchanges, ...chains].sort((a, b) =>
    a.name < b.name ? -1 : Number(a.name > b.name),
  );
}
