// The routes that an earlier declaration left in our plumbing. Beside today's, they send one failed message to two places.

import type { VhostPlan } from "../plan/combine";
import { type Binding, bindingIdentity, type Definitions } from "../rabbitmq/definitions";
import { isOwnRoute, isRerouted, plumbingOf } from "../rabbitmq/plumbing";
import { traitsOf } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";

/** Someone else's tap on our plumbing is not stale. With `afterRun`, the planned routes count as made. */
export function staleRoutes(
  live: Definitions,
  { definitions: planned }: VhostPlan,
  { afterRun = false } = {},
): Binding[] {
  const [index, plan] = [new VhostIndex(live), new VhostIndex(planned)];
  const declared = new Set(planned.bindings.map(bindingIdentity));
  const held = afterRun ? declared : new Set(live.bindings.map(bindingIdentity));

  return live.bindings.filter((binding) => {
    const source = plan.exchanges.get(binding.source);
    if (source === undefined || declared.has(bindingIdentity(binding))) return false;
    // A park exchange has nothing to fall back on, so its old route is stale only once the new one is there.
    if (source.marker?.role === "park")
      return isOwnRoute(index, binding) && source.outgoing.every((route) => held.has(bindingIdentity(route)));
    if (!isRerouted(source)) return false;

    const isPlannedEnd = plan.destinationOf(binding)?.incoming.some((route) => {
      const from = plan.exchanges.get(route.source);
      return from === source || (traitsOf(from?.marker?.role).feeds && from && plumbingOf(from) === plumbingOf(source));
    });
    return isPlannedEnd === true || isOwnRoute(index, binding);
  });
}
