// Compares two vhosts by what happens to messages.

import type { Difference, NameChanges, VhostSide } from "./difference";
import { comparePermissions } from "./permissions";
import { compareRoutes } from "./routes";
import { compareSettings } from "./settings";
import { type Side, Sides } from "./sides";

export type * from "./difference";
export { describeDifference, type WordingOptions } from "./wording";

export function compareVhosts(before: VhostSide, after: VhostSide): Difference {
  const sides = new Sides(before.definitions, after.definitions);
  const objects = () => {
    const nodes = [sides.before, sides.after].flatMap(({ router }) => router.index.nodesInUse);
    return [...new Set(nodes.map(({ name }) => name))];
  };
  const onOneSide = (list: (own: Side, other: Side) => string[]): NameChanges => ({
    added: list(sides.after, sides.before).sort(),
    removed: list(sides.before, sides.after).sort(),
  });
  return {
    vhost: after.definitions.vhost,
    ...compareRoutes(sides),
    settings: compareSettings(sides),
    permissions:
      before.permissions && after.permissions ? comparePermissions(before.permissions, after.permissions, objects) : [],
    queues: onOneSide(queuesOnlyIn),
    exchanges: onOneSide((own, other) =>
      [...sides.rerouted].filter((name) => own.isEntry(name) && !other.isEntry(name) && !other.exchange(name)?.marker),
    ),
  };
}

function queuesOnlyIn(own: Side, other: Side): string[] {
  const { queues } = other.router.index;
  return [...own.router.index.queues.values()].flatMap(({ name, isWait }) => (isWait || queues.has(name) ? [] : name));
}
