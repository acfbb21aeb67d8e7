// The order in which drained objects can go, so that stopping at any point leaves every route with its end.

import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";

/** Of `nodes`, those that none of the others can pass a message to. There is always one, unless `nodes` is empty. */
export function nextToDelete(live: VhostIndex, nodes: RoutingNode[]): RoutingNode[] {
  const fed = new Set(
    nodes.flatMap((node) =>
      [live.fallsInto(node), ...node.outgoing.map((binding) => live.destinationOf(binding))].filter(
        (next) => next !== node,
      ),
    ),
  );
  // A retry is a circle. It opens at the wait queues: without them, a rejected message falls through and is parked.
  const first = nodes.filter((node) => !fed.has(node) || node.marker?.role === "wait");
  if (first.length > 0) return first;
  // Any other circle opens at an exchange that clients publish to, since they are told when it is gone.
  const entries = nodes.filter(({ marker }) => marker === undefined);
  return entries.length > 0
    ? entries
    : nodes
        .filter(({ isHolding }) => !isHolding)
        .concat(nodes)
        .slice(0, 1);
}
