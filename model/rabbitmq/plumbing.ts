// Which work queue or chain an object of ours belongs to, and the routes within one that contradict each other.

import { groupBy } from "../util/collections";
import { type Binding, canonicalJson } from "./definitions";
import { identify } from "./identity";
import { type Marker, traitsOf } from "./roles";
import type { RoutingNode, VhostIndex } from "./routing/vhost";

/** Such as "queue billing". A work queue and an exchange may have one name, so `serves` alone does not say. */
export function servedObject({ role, serves }: Marker): string {
  const isOfQueue = ["work", "parked", "moving"].includes(role) || traitsOf(role).partOf === "work";
  return identify(isOfQueue ? "queue" : "exchange", serves);
}

/** The work queue or the primary exchange that this is plumbing or an end for. */
export function plumbingOf({ marker }: Pick<RoutingNode, "marker">): string | undefined {
  return marker === undefined || ["work", "unroutable", "expired", "moving", "paused"].includes(marker.role)
    ? undefined
    : servedObject(marker);
}

/** Its bindings follow the declared delays and counts. */
export function isRerouted({ marker, type }: RoutingNode): boolean {
  return traitsOf(marker?.role).isRerouted === true || (marker?.role === "delayed" && type === "headers");
}

/** Whether a binding leads from plumbing to more of the same, or to its end. Any other is someone's tap. */
export function isOwnRoute(index: VhostIndex, binding: Binding): boolean {
  const [source, destination] = [index.exchanges.get(binding.source), index.destinationOf(binding)];
  const served = source && plumbingOf(source);
  if (served === undefined || destination === undefined) return false;
  if (plumbingOf(destination) === served) return true;
  // An end that is the user's own has no marker, and both the last retry and the park exchange lead to it.
  const isParkOfSame = (node?: RoutingNode) => node?.marker?.role === "park" && plumbingOf(node) === served;
  return (
    binding.arguments["x-last-death-exchange"] !== undefined &&
    destination.incoming.some(({ source }) => isParkOfSame(index.exchanges.get(source)))
  );
}

/** Each set of an exchange's own routes that take the same message to several places. */
export function rivalRoutes(index: VhostIndex, exchange: RoutingNode): Binding[][] {
  if (exchange.outgoing.length < 2 || !(isRerouted(exchange) || exchange.marker?.role === "park")) return [];
  // A gate gets every message of its control exchange, so a count that both list goes both ways.
  const throughGate = (binding: Binding) => {
    const next = index.destinationOf(binding);
    return next?.marker?.role === "gate" ? next.outgoing : [binding];
  };
  const own = exchange.outgoing.flatMap(throughGate).filter((binding) => isOwnRoute(index, binding));
  return [...groupBy(own, (binding) => canonicalJson(binding.arguments)).values()].filter(
    (routes) => new Set(routes.map((route) => index.destinationOf(route))).size > 1,
  );
}
