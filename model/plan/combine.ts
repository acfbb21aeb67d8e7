// The one place where plans are put together, and where an object that is declared twice is found.

import type { AcceptArgs } from "../declaration/arguments";
import { compareVersions } from "../rabbitmq/capabilities";
import type { Definitions, ObjectsByKind } from "../rabbitmq/definitions";
import { cached, groupBy } from "../util/collections";
import type { Problem } from "../util/problems";
import { definitionsOf, describePlanned, type PlannedObject, type ProtectionGroup } from "./planner";

/** All that a stack, or a run, declares in one vhost. */
export interface VhostPlan {
  definitions: Definitions;
  /** The same objects, with how each is created and removed. */
  objects: PlannedObject[];
  /** The exchanges that are meant to drop what they cannot route. */
  mayDrop: string[];
  createVhost: boolean;
  accept: AcceptArgs[];
  /** The oldest release that all of it must run on. */
  brokerVersion?: string;
}

/** What one plan refers to and another declares is no longer a reference. */
export function combinePlans(vhost: string, plans: VhostPlan[]): VhostPlan {
  const [first, second] = plans;
  if (first?.definitions.vhost === vhost && second === undefined) return first;
  const objects = plans.flatMap((plan) => plan.objects);
  const references = plans.flatMap(({ definitions }) => definitions.references);
  // A broker must suit every plan, so the newest of their oldest releases is the oldest that they share.
  const brokerVersion = plans
    .flatMap((plan) => plan.brokerVersion ?? [])
    .sort(compareVersions)
    .at(-1);
  return {
    definitions: definitionsOf(vhost, objects, references, brokerVersion),
    objects,
    mayDrop: plans.flatMap(({ mayDrop }) => mayDrop),
    createVhost: plans.some(({ createVhost }) => createVhost),
    accept: plans.flatMap(({ accept }) => accept),
    brokerVersion,
  };
}

/** One plan for each vhost, in order of name. */
export function combineByVhost(plans: VhostPlan[]): VhostPlan[] {
  return [...groupBy(plans, ({ definitions }) => definitions.vhost)]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([vhost, sharing]) => combinePlans(vhost, sharing));
}

/** Who declares each object on one broker. */
export class Duplicates {
  private readonly owners = new Map<unknown, Map<string, string>>();

  /**
   * Records a plan's objects, and gives one problem for each group that repeats another plan's.
   * `vhost` is anything that tells vhosts apart. Users belong to the whole broker.
   */
  add(vhost: unknown, { objects }: VhostPlan, ownerOf: (planned: PlannedObject) => string): Problem[] {
    const problems = new Map<ProtectionGroup, Problem>();
    for (const planned of objects) {
      const owners = cached(this.owners, planned.kind === "user" ? this : vhost, () => new Map<string, string>());
      const { identity } = planned;
      const owner = owners.get(identity);
      if (owner === undefined) owners.set(identity, ownerOf(planned));
      else if (!problems.has(planned.group)) {
        problems.set(planned.group, {
          path: planned.path,
          message:
            `The ${describePlanned(planned)} is also declared by ${owner}, and the two could disagree. ` +
            "Declare it once, and refer to it elsewhere with existing: true.",
        });
      }
    }
    return [...problems.values()];
  }
}

export function objectsOf<Kind extends keyof ObjectsByKind>({ objects }: VhostPlan, kind: Kind): ObjectsByKind[Kind][] {
  return objects.filter((planned) => planned.kind === kind).map(({ object }) => object as ObjectsByKind[Kind]);
}

/** The same objects, to be judged as on a release that is known without asking, such as that of a `Broker`'s image. */
export function forRelease(plan: VhostPlan, version: string | undefined): VhostPlan {
  return version === undefined ? plan : { ...plan, definitions: { ...plan.definitions, version } };
}
