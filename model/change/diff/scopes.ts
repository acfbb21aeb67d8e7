// Turns a region in which something changes into changes, each with the messages that it holds for.

import type { Spend } from "../../util/budget";
import type { RouteChange, Coverage } from "./difference";
import { differs, type Probe, type Prober, SIDE_NAMES } from "./probes";
import { covers, intersect, type Region, selectionOf, widest } from "../../rabbitmq/routing/regions";
import { isSame } from "./sides";

export interface ScopedChange {
  region: Region;
  probe: Probe;
  /** Undefined if it is not known which messages of the region it holds for. */
  exceptions?: Region[];
  isImplied?: boolean;
}

const isSameRoute = (left: Probe, right: Probe) =>
  SIDE_NAMES.every((side) => isSame([...left[side].queues], [...right[side].queues]));

/** Whether the line about `said` is true of `other` as well. */
function holdsFor(said: Probe, other: Probe): boolean {
  if (!isSame(said.lost, other.lost) || !isSame(said.gained, other.gained)) return false;
  if (said.lost.length === 0) return said.before.queues.size > 0 || other.before.queues.size === 0;
  const stillGets = [...said.after.queues].every((queue) => other.after.queues.has(queue));
  return stillGets && (said.after.queues.size > 0 || other.after.queues.size === 0);
}

/** A change for each way in which the plainest messages of the region differ. */
export function plainChanges(prober: Prober, region: Region, spend: Spend): ScopedChange[] {
  const changes: ScopedChange[] = [];
  for (const probe of prober.probe(region, spend).filter(differs)) {
    if (!changes.some((change) => isSameRoute(change.probe, probe))) changes.push({ region, probe });
  }
  return changes;
}

/** The region, and each part of it that other bindings on its way pick out. Wider parts tend to come first. */
function split(prober: Prober, whole: Region, spend: Spend): Region[] {
  const { context } = prober;
  const parts = new Map([[whole.id, whole]]);
  for (const part of parts.values()) {
    const probes = prober.probe(part, spend);
    for (const side of SIDE_NAMES) {
      for (const name of new Set(probes.flatMap((probe) => [...probe[side].exchanges]))) {
        const node = context.sides[side].exchange(name);
        if (node === undefined || context.sides[side].router.matcherOf(node) === undefined) continue;
        for (const { region } of context.indexOf(side, node.outgoing).near(part, spend)) {
          if (!covers(region, part)) for (const piece of intersect(part, region, spend)) parts.set(piece.id, piece);
        }
      }
    }
  }
  return [...parts.values()];
}

/** The parts of a change's region that it does not hold for, if leaving those out makes it true. */
function exceptionsTo({ region, probe }: ScopedChange, parts: Region[], prober: Prober, spend: Spend) {
  spend(parts.length);
  const inside = parts
    .filter((part) => covers(region, part))
    .map((part) => ({ part, probes: prober.probe(part, spend) }));
  const isContrary = (other: Probe) => !holdsFor(probe, other);
  const wholly = inside.filter(
    ({ part, probes }) => probes.length > 0 && probes.every(isContrary) && !covers(part, probe.region),
  );
  const exceptions = widest(
    wholly.map(({ part }) => part),
    spend,
  );
  const contrary = inside.flatMap(({ probes }) => probes.filter(isContrary));
  spend(contrary.length * exceptions.length);
  return contrary.every((other) => exceptions.some((part) => covers(part, other.region))) ? exceptions : undefined;
}

/** A change for each pair of queues before and after that any message of the region has. */
export function detailedChanges(prober: Prober, whole: Region, spend: Spend): ScopedChange[] {
  const parts = split(prober, whole, spend);
  const changes: ScopedChange[] = [];
  for (const change of parts.flatMap((part) => plainChanges(prober, part, spend))) {
    const { region, probe } = change;
    spend(changes.length);
    const wider = changes.filter(
      (other) => covers(other.region, region) && !other.exceptions?.some((part) => covers(part, probe.region)),
    );
    if (wider.some((other) => isSameRoute(other.probe, probe))) continue;
    const isImplied = wider.some((other) => !other.isImplied && holdsFor(other.probe, probe));
    changes.push({ region, probe, exceptions: exceptionsTo(change, parts, prober, spend), isImplied });
  }
  return changes;
}

export function routeChangeOf({ region, probe, exceptions, isImplied }: ScopedChange): RouteChange {
  const { message, before, after } = probe;
  const scope: Coverage = selectionOf(region);
  if (exceptions === undefined) scope.inPart = true;
  else if (exceptions.length > 0) scope.except = exceptions.map(selectionOf);
  return {
    exchange: message.exchange,
    key: message.key,
    ...(scope.headers && { headers: message.headers }),
    before: [...before.queues],
    after: [...after.queues],
    caught: { before: [...before.caught], after: [...after.caught] },
    certain: before.certain && after.certain,
    scope,
    ...(isImplied && { implied: true }),
  };
}
