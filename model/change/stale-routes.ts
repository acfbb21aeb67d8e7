// The routes that an earlier declaration left in our plumbing. Beside today's, they send one failed message to two places.

import type { VhostPlan } from "../plan/combine";
import { type Binding, bindingIdentity, type Definitions, type Exchange } from "../rabbitmq/definitions";
import { type Marker, markerOf, traitsOf } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";

/** A work queue and a chain's primary exchange may have one name, so `serves` alone does not tell them apart. */
function patternOf(marker: Marker | undefined): string | undefined {
  if (marker === undefined || marker.role === "work" || marker.role === "unroutable") return undefined;
  const isOfQueue = marker.role === "parked" || traitsOf(marker.role).partOf === "work";
  return `${isOfQueue ? "queue" : "chain"} ${marker.serves}`;
}

function isRerouted(exchange: Exchange): boolean {
  const role = markerOf(exchange)?.role;
  return traitsOf(role).isRerouted === true || (role === "delayed" && exchange.type === "headers");
}

/** Someone else's tap on such an exchange is not stale. */
export function staleRoutes(live: Definitions, { definitions: planned }: VhostPlan): Binding[] {
  const rerouted = new Set(planned.exchanges.filter(isRerouted).map(({ name }) => name));
  const declared = new Set(planned.bindings.map(bindingIdentity));
  const undeclared = live.bindings.filter(
    (binding) => rerouted.has(binding.source) && !declared.has(bindingIdentity(binding)),
  );
  if (undeclared.length === 0) return [];

  const [index, plan] = [new VhostIndex(live), new VhostIndex(planned)];
  return undeclared.filter((binding) => {
    const pattern = patternOf(plan.exchanges.get(binding.source)?.marker);
    if (patternOf(index.destinationOf(binding)?.marker) === pattern) return true;

    // An end that is the user's own has no marker. The plan leads to it, or the park exchange still does.
    const feeders = (vhost: VhostIndex) =>
      (vhost.destinationOf(binding)?.incoming ?? [])
        .map(({ source }) => vhost.exchanges.get(source)?.marker)
        .filter((marker) => traitsOf(marker?.role).feeds && patternOf(marker) === pattern);
    const isLastRetry = binding.arguments["x-last-death-exchange"] !== undefined;
    return feeders(plan).length > 0 || (isLastRetry && feeders(index).length > 0);
  });
}
