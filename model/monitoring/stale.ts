// The stale routes that `prune` finds, and whether it may remove each.

import { staleRoutes } from "../change/stale-routes";
import type { VhostPlan } from "../plan/combine";
import { type Binding, bindingIdentity } from "../rabbitmq/definitions";
import { identityOf } from "../rabbitmq/identity";
import { plumbingOf, rivalRoutes } from "../rabbitmq/plumbing";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import type { KeepReason } from "./keep";
import type { Scope } from "./scope";

export interface StaleRoute {
  binding: Binding;
  keep?: KeepReason;
}

export function staleIn(scope: Scope, plan?: VhostPlan): StaleRoute[] {
  const { live, retired } = scope;
  const own = [...live.exchanges.values()].filter((node) => scope.includes(node) && !retired.has(identityOf(node)));

  // Without the routes that take their place, a failed message would circle for ever.
  const held = new Set(live.definitions.bindings.map(bindingIdentity));
  const planned = plan ? [...new VhostIndex(plan.definitions).exchanges.values()] : [];
  const undeployed = new Set(
    planned.filter(({ outgoing }) => outgoing.some((route) => !held.has(bindingIdentity(route)))).map(plumbingOf),
  );
  const stale = new Set(plan && staleRoutes(live.definitions, plan));

  return own.flatMap((exchange): StaleRoute[] => {
    if (!scope.governs(exchange))
      return rivalRoutes(live, exchange)
        .flat()
        .map((binding) => ({ binding, keep: { code: "needs-stack" } }));
    const keep = undeployed.has(plumbingOf(exchange)) ? ({ code: "not-deployed" } as const) : undefined;
    return exchange.outgoing.filter((binding) => stale.has(binding)).map((binding) => ({ binding, keep }));
  });
}
