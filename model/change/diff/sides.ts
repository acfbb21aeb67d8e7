// The two vhosts side by side: which objects differ, and which others lead to those.

import { type Binding, bindingIdentity, type Definitions } from "../../rabbitmq/definitions";
import { argumentFor, ROUTE_KEY, routesOf } from "../../rabbitmq/policy-keys";
import { Router } from "../../rabbitmq/routing/router";
import type { RoutingNode, VhostIndex } from "../../rabbitmq/routing/vhost";
import { append, groupBy } from "../../util/collections";

/** Deep equality of plain data, in any order of keys. */
export function isSame(left: unknown, right: unknown): boolean {
  if (left === right) return true;
  if (typeof left !== "object" || typeof right !== "object" || left === null || right === null) return false;
  const keys = Object.keys(left) as (keyof typeof left)[];
  for (const key of keys) if (!isSame(left[key], right[key])) return false;
  return keys.length === Object.keys(right).length;
}

export class Side {
  readonly router: Router;
  /** The exchanges that are only referred to, and may have more bindings. */
  readonly elsewhere: Set<string>;
  /** By exchange: the bindings that the other side lacks, or matches in another way. */
  readonly ownBindings = new Map<string, Binding[]>();

  /** What either side only refers to exists on both. With its type known, an exchange routes by the known bindings. */
  constructor(definitions: Definitions, other: Definitions) {
    const references = [...definitions.references, ...other.references];
    const referred = references.filter(({ kind }) => kind === "exchange");
    this.elsewhere = new Set(referred.map(({ name }) => name));
    for (const { name } of definitions.exchanges) this.elsewhere.delete(name);

    const plain = { durable: true, autoDelete: false, internal: false, arguments: {} };
    const typed = referred.flatMap(({ name, type }) => (type === undefined ? [] : { name, type, ...plain }));
    // Of several with one name, the router takes the first.
    const assumed = [...other.exchanges, ...typed].filter(({ name }) => this.elsewhere.has(name));
    this.router = new Router({ ...definitions, exchanges: [...definitions.exchanges, ...assumed], references });
  }

  exchange(name: string): RoutingNode | undefined {
    return this.router.index.exchanges.get(name);
  }

  /** Whether applications publish to it. What the default exchange reaches is the list of queues. */
  isEntry(name: string): boolean {
    const node = this.exchange(name);
    return node !== undefined && name !== "" && node.marker === undefined && !node.properties.internal;
  }
}

export class Sides {
  readonly before: Side;
  readonly after: Side;
  /** The exchanges that route differently, and those that lead to one. */
  readonly rerouted: Set<string>;
  /** The queues on both sides whose arguments or policies differ. */
  readonly altered: [RoutingNode, RoutingNode][] = [];
  private readonly hasSamePolicies: boolean;

  constructor(before: Definitions, after: Definitions) {
    this.before = new Side(before, after);
    this.after = new Side(after, before);
    this.hasSamePolicies =
      before.version === after.version &&
      hasSameItems(before.policies, after.policies) &&
      hasSameItems(before.operatorPolicies, after.operatorPolicies);

    const [earlier, later] = [this.before.router.index, this.after.router.index];
    const names = new Set([...earlier.exchanges.keys(), ...later.exchanges.keys()]);
    this.rerouted = this.withUpstream([...names].filter((name) => this.compareExchange(name)));
    for (const queue of earlier.queues.values()) {
      const other = later.queues.get(queue.name);
      if (other === undefined || queue.isReference || other.isReference) continue;
      if (!this.isSetAlike(queue, other)) this.altered.push([queue, other]);
    }
  }

  /** True only if all the settings of the two are the same. It saves working each one out. */
  isSetAlike(left: RoutingNode, right: RoutingNode): boolean {
    if (!isSame(left.properties, right.properties)) return false;
    if (this.hasSamePolicies) return true;
    return (
      this.before.router.index.definitions.version === this.after.router.index.definitions.version &&
      isSame(left.settings.matches, right.settings.matches) &&
      isSame(left.settings.operatorMatches, right.settings.operatorMatches)
    );
  }

  hasSameAlternate(name: string): boolean {
    const [left, right] = [this.before.exchange(name), this.after.exchange(name)];
    if (left === undefined || right === undefined) return false;
    if (this.isSetAlike(left, right)) return true;
    return left.fallback.doubt === right.fallback.doubt && isSame(alternatesOf(left), alternatesOf(right));
  }

  /** Notes the bindings that differ, and says whether anything does. */
  private compareExchange(name: string): boolean {
    const [left, right] = [this.before.exchange(name), this.after.exchange(name)];
    const [earlier, later] = [left?.outgoing ?? [], right?.outgoing ?? []];
    const isSameType = left?.routingType === right?.routingType;
    let [gone, come] = [earlier, later];
    if (isSameType) [gone, come] = isSame(earlier, later) ? [[], []] : withoutShared(earlier, later);
    if (gone.length > 0) this.before.ownBindings.set(name, gone);
    if (come.length > 0) this.after.ownBindings.set(name, come);
    const isSameEntry = this.before.isEntry(name) === this.after.isEntry(name);
    return gone.length + come.length > 0 || !isSameType || !isSameEntry || !this.hasSameAlternate(name);
  }

  private withUpstream(names: string[]): Set<string> {
    const found = new Set(names);
    if (found.size === 0) return found;
    const lookups = [this.before, this.after].map(({ router }) => sourcesIn(router.index));
    for (const name of found) for (const source of lookups.flatMap((sourcesOf) => sourcesOf(name))) found.add(source);
    return found;
  }
}

/** Gives the exchanges that pass messages to one. Policies are worked out only if one of them names it. */
function sourcesIn({ exchanges, definitions }: VhostIndex): (name: string) => string[] {
  const argument = argumentFor("exchange", ROUTE_KEY.exchange);
  const byArgument = groupBy(exchanges.values(), (node) => node.arguments[argument]);
  const inPolicies = new Set(definitions.policies.flatMap(routesOf));
  let byPolicy: Map<string, RoutingNode[]> | undefined;
  function fallingBackTo(name: string): RoutingNode[] {
    if (!inPolicies.has(name)) return byArgument.get(name) ?? [];
    if (byPolicy === undefined) {
      byPolicy = new Map();
      for (const node of exchanges.values())
        for (const alternate of alternatesOf(node)) append(byPolicy, alternate, node);
    }
    return byPolicy.get(name) ?? [];
  }
  return (name) => [
    ...(exchanges.get(name)?.incoming ?? []).map(({ source }) => source),
    ...fallingBackTo(name).map((node) => node.name),
  ];
}

/** The alternate exchange, or each that it may be. */
function alternatesOf({ fallback, fallbackName, settings }: RoutingNode): string[] {
  if (fallback.doubt !== undefined) return settings.matches.flatMap(({ policy }) => routesOf(policy));
  return fallbackName === undefined ? [] : [fallbackName];
}

/** The exchanges that a message can go to next. */
export function onwardOf(exchange: RoutingNode): string[] {
  const bound = exchange.outgoing.filter(({ destinationType }) => destinationType === "exchange");
  return [...bound.map(({ destination }) => destination), ...alternatesOf(exchange)];
}

function hasSameItems(left: { name: string }[], right: { name: string }[]): boolean {
  const byName = new Map(left.map((item) => [item.name, item]));
  return left.length === right.length && right.every((item) => isSame(item, byName.get(item.name)));
}

function withoutShared(left: Binding[], right: Binding[]): [Binding[], Binding[]] {
  const index = (bindings: Binding[]) => new Map(bindings.map((binding) => [bindingIdentity(binding), binding]));
  const only = (own: Map<string, Binding>, other: Map<string, Binding>) =>
    [...own].flatMap(([identity, binding]) => (other.has(identity) ? [] : binding));
  const [earlier, later] = [index(left), index(right)];
  return [only(earlier, later), only(later, earlier)];
}
