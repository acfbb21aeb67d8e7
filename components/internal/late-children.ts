// The children that depend on what the check finds: permissions, the exchange for the stack's records, and what the run lets go of.

import * as pulumi from "@pulumi/pulumi";
import type * as rabbitmq from "@pulumi/rabbitmq";
import type { Departure } from "../../model/change/departures";
import { logicalName, objectKey, RECORDS_KEY } from "../../model/change/logical-names";
import { GUARD_TYPE, type StoredChild } from "../../model/change/state";
import type { Transition } from "../../model/change/transition";
import type { ProtectionGroup } from "../../model/plan/planner";
import { recordsExchange } from "../../model/rabbitmq/records";
import { append, cached } from "../../model/util/collections";
import type { Verdict } from "./judge";
import type { Prepared } from "./prepare";
import { newExchange, newPermissions, newRetained, type Placing } from "./resources";
import { currentRun } from "./scope";

export interface LateChildren {
  /** For the groups' guards to wait for. */
  byGroup: Map<ProtectionGroup, pulumi.Resource[]>;
  others: pulumi.Resource[];
  records?: rabbitmq.Exchange;
  releasedKeys: string[];
}

/** The empty alias names the resource itself. Pulumi fails a run in which two resources carry on one. */
export function aliasTo(stored: StoredChild | undefined): string | pulumi.Alias {
  const { carriedOn } = currentRun();
  if (stored === undefined || carriedOn.has(stored.urn)) return {};
  carriedOn.add(stored.urn);
  return stored.urn;
}

/** Declared once more, unchanged, but retained and unprotected. The next run leaves it out, and Pulumi forgets it. */
function release(placing: Placing, { child: { content }, fate }: Departure, { owners }: Transition): pulumi.Resource {
  if (content === undefined) return new pulumi.ComponentResource(GUARD_TYPE, placing.name, {}, placing.opts);
  if (content.kind !== "permissions" || fate !== "forget" || !owners.isShared(content.object.name))
    return newRetained(placing, content);
  // It keeps what other stacks give it.
  const { name: user } = content.object;
  return newPermissions(
    { ...placing, opts: { ...placing.opts, retainOnDelete: true, ignoreChanges: ["vhost"] } },
    owners.permissionsOf(user),
    user,
  );
}

export function declareLate(
  parent: pulumi.Resource,
  { name, plan, part, scope, vhost }: Prepared<unknown>,
  verdict: Verdict | undefined,
  dependsOn: pulumi.Resource[],
): LateChildren {
  const late: LateChildren = { byGroup: new Map(), others: [], releasedKeys: [] };
  const transition = verdict?.transition;
  const nameOf = scope.namesFromNow();
  const placing = (
    key: string,
    more: pulumi.CustomResourceOptions,
    stored = transition?.succession.resources.get(part)?.get(key),
  ) => ({
    name: logicalName(name, key),
    vhost,
    opts: { parent, dependsOn, aliases: [aliasTo(stored)], protect: false, retainOnDelete: false, ...more },
  });

  for (const planned of plan.objects) {
    if (planned.kind !== "permissions") continue;
    const user = planned.object.name;
    // Deleting shared permissions would take away what other stacks, or a plain resource, give.
    const isShared =
      transition !== undefined && (transition.owners.isShared(user) || transition.plain.has(planned.identity));
    const opts = { deleteBeforeReplace: true, retainOnDelete: isShared };
    const rights = transition?.owners.permissionsOf(user, planned.object) ?? planned.object;
    append(
      late.byGroup,
      planned.group,
      newPermissions(placing(objectKey(planned), opts), rights, nameOf("user", user)),
    );
  }
  if (transition === undefined) return late;

  const { owners, succession, situation } = transition;
  const departures = transition.departures.filter(({ host }) => host === part);
  const hasRetired =
    owners.ours.some(({ says }) => says === "retired") || departures.some(({ fate }) => fate === "retire");
  if (plan.objects.length > 0 || hasRetired) {
    const place = JSON.stringify([verdict?.management?.address ?? situation.provider, situation.vhost]);
    late.records = cached(currentRun().records, place, () => {
      const stored = succession.children.find(({ key }) => key === RECORDS_KEY);
      return newExchange(placing(RECORDS_KEY, { deleteBeforeReplace: true }, stored), recordsExchange(owners.stack));
    });
    late.others.push(late.records);
  }

  for (const [key, departure] of transition.releases(part)) {
    if (currentRun().carriedOn.has(departure.child.urn)) continue;
    late.releasedKeys.push(key);
    late.others.push(release(placing(key, {}, departure.child), departure, transition));
  }
  return late;
}
