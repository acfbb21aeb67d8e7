// The exchanges that pass messages to each other, before or after a run, and which of them can drop one.

import { type Binding, bindingIdentity } from "../rabbitmq/definitions";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { append } from "../util/collections";

export interface ExchangeCluster {
  exchanges: RoutingNode[];
  /** Those that the run leaves with no alternate exchange. */
  droppers: RoutingNode[];
  /** The names of those, and of every exchange that leads to one. */
  leadsToDrop: Set<string>;
  /** The bindings between its exchanges that the run adds or removes. */
  changed: Binding[];
}

function reachable(starts: string[], ...links: Map<string, string[]>[]): Set<string> {
  const found = new Set(starts);
  for (const name of found) for (const next of links.flatMap((link) => link.get(name) ?? [])) found.add(next);
  return found;
}

function drops({ fallbackName, routingType, outgoing }: RoutingNode): boolean {
  const keepsAll = routingType === "fanout" && outgoing.some(({ destinationType }) => destinationType === "queue");
  return fallbackName === undefined && !keepsAll;
}

/** Our plumbing is left out, since its patterns order it. */
export function* exchangeClusters(after: VhostIndex, before?: VhostIndex): Iterable<ExchangeCluster> {
  const isPlain = (name: string) => after.exchanges.has(name) && after.exchanges.get(name)?.marker === undefined;
  const between = (index?: VhostIndex) =>
    new Map(
      index?.definitions.bindings
        .filter(
          ({ source, destinationType, destination }) =>
            destinationType === "exchange" && isPlain(source) && isPlain(destination),
        )
        .map((binding) => [bindingIdentity(binding), binding]),
    );
  const [old, next] = [between(before), between(after)];
  const [onward, back, changed] = [
    new Map<string, string[]>(),
    new Map<string, string[]>(),
    new Map<string, Binding[]>(),
  ];
  function link(from: string, to: string | undefined): void {
    if (to === undefined || !isPlain(from) || !isPlain(to)) return;
    append(onward, from, to);
    append(back, to, from);
  }
  for (const [identity, binding] of new Map([...old, ...next])) {
    link(binding.source, binding.destination);
    if (old.has(identity) !== next.has(identity)) append(changed, binding.source, binding);
  }
  const plain = [...after.exchanges.values()].filter(({ name }) => isPlain(name));
  for (const exchange of plain)
    for (const side of [before?.find(exchange), exchange]) link(exchange.name, side?.fallbackName);

  const seen = new Set<string>();
  for (const { name } of plain) {
    if (seen.has(name)) continue;
    const names = [...reachable([name], onward, back)];
    for (const one of names) seen.add(one);
    const exchanges = names.flatMap((one) => after.exchanges.get(one) ?? []);
    const droppers = exchanges.filter(drops);
    const leadsToDrop = reachable(
      droppers.map((exchange) => exchange.name),
      back,
    );
    yield { exchanges, droppers, leadsToDrop, changed: names.flatMap((one) => changed.get(one) ?? []) };
  }
}
