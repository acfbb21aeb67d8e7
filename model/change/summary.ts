// What a run will do, in messages: the few lines that a reviewer reads before the resources.

import { depthsOf, describeDepths } from "../check/rules/changes";
import { objectsOf } from "../plan/combine";
import { describePlanned, identityOfBinding } from "../plan/planner";
import { forwardOf } from "../rabbitmq/moves";
import { describeObject } from "../rabbitmq/routing/vhost";
import { groupBy } from "../util/collections";
import { migrateCommand } from "../util/shell";
import { counted, printable, quote } from "../util/text";
import { compareVhosts, describeDifference } from "./diff";
import type { Transition } from "./transition";

const MOST_OF_A_KIND = 10;

function few(lines: string[]): string[] {
  const unique = [...new Set(lines)];
  const rest = unique.length - MOST_OF_A_KIND;
  return rest > 0 ? [...unique.slice(0, MOST_OF_A_KIND), `and ${rest} more like these`] : unique;
}

function routing(transition: Transition): string[] {
  const { before, after, plan, succession, departures, owners } = transition;
  if (before === undefined) return [];
  const stored = succession.children.flatMap(({ content, releasedAs }) =>
    content?.kind === "permissions" && releasedAs === undefined ? content.object : [],
  );
  // The state does not know what other stacks have given since.
  const shared = new Set(
    [...stored, ...objectsOf(plan, "permissions")].map(({ name }) => name).filter((user) => owners.isShared(user)),
  );
  const had = [
    ...stored.filter(({ name }) => !shared.has(name)),
    ...[...shared].map((user) => owners.recordedPermissions(user)),
  ];
  const left = departures.flatMap(({ child: { content }, fate }) =>
    content?.kind !== "permissions" || fate !== "forget"
      ? []
      : owners.isShared(content.object.name)
        ? owners.permissionsOf(content.object.name)
        : content.object,
  );
  const difference = compareVhosts(
    { definitions: before.definitions, permissions: had },
    {
      definitions: {
        ...after,
        references: [],
        bindings: after.bindings.filter((binding) => !transition.awaits(binding)),
      },
      permissions: [...objectsOf(plan, "permissions"), ...left],
    },
  );
  return describeDifference(difference, { duringRun: true });
}

function retirements({ facts }: Transition): string[] {
  return facts.retirements.map(({ objects }) => {
    const depths = describeDepths(depthsOf(objects, facts.depths));
    return `${describeObject(objects[0])} is retired: it stays on the broker until prune finds it drained. ${depths}`.trimEnd();
  });
}

function replacements({ replacements: all, before }: Transition): string[] {
  return all.flatMap(({ old, successor, swings }) => {
    const moved =
      swings.length > 0
        ? [
            `${counted(swings.length, "binding")} of ${quote(old.name)} that no stack declares will go to ${quote(successor)}`,
          ]
        : [];
    if (before && forwardOf(before, old) !== undefined) return moved;
    return [
      `queue ${quote(old.name)} will forward to ${quote(successor)}, once its backlog is drained with: ${migrateCommand(successor)}`,
      ...moved,
    ];
  });
}

function changesOfOwner({ plan, departures, owners, plain }: Transition): string[] {
  const taken = plan.objects.flatMap((planned) => {
    const owner =
      planned.kind !== "binding" && planned.object.name === planned.group.name && owners.otherOwner(planned.identity);
    return owner ? `${describePlanned(planned)} is taken over from the stack ${printable(owner)}` : [];
  });
  const given = departures.flatMap(({ child: { content, identity = "" }, fate, isHead }) => {
    if (content === undefined || fate !== "forget" || !isHead) return [];
    const owner = owners.otherOwner(identity);
    const why = owner
      ? ` to the stack ${printable(owner)}`
      : `, since ${plain.has(identity) ? "a plain resource holds it" : "it is now only referred to"}`;
    return `${describePlanned(content)} is handed over${why}: it stays as it is, with all that serves it`;
  });
  return [...taken, ...given];
}

/** Pulumi's list of resources does not show these. */
function ownDeletions(transition: Transition): string[] {
  const { parts } = transition.situation;
  const stale = parts.flatMap((part) => transition.routesToRemoveFirst(part));
  const policies = parts
    .flatMap((part) => transition.objectsToRemoveLast(part))
    .filter(({ kind }) => kind === "policy");
  return [
    ...(stale.length > 0
      ? [`${counted(stale.length, "stale route")} will be removed first, so that no retry is copied`]
      : []),
    ...policies.map((policy) => `${describePlanned(policy)} will be deleted`),
  ];
}

/** Pulumi believes its state, so it would not put these back. */
function lacking(transition: Transition): string[] {
  const { before, plan, succession, situation } = transition;
  if (before === undefined) return [];
  const restored = situation.parts.flatMap((part) => transition.bindingsToRestore(part));
  const rebound = [...groupBy(restored, ({ destination }) => destination)].map(
    ([queue, lost]) =>
      `queue ${quote(queue)} has lost ${counted(lost.length, "binding")} of this stack's, which up restores`,
  );
  const { exchanges, queues, policies, bindings } = before.definitions;
  const held = new Set([
    ...exchanges.map(({ name }) => `exchange ${name}`),
    ...queues.map(({ name }) => `queue ${name}`),
    ...policies.map(({ name }) => `policy ${name}`),
    ...[...bindings, ...restored].map(identityOfBinding),
  ]);
  const carriedOn = [...succession.resources.values()].flatMap((matched) => [...matched.values()]);
  const stored = new Set(carriedOn.map(({ identity }) => identity));
  const [first, ...rest] = plan.objects.filter(
    ({ kind, identity }) => kind !== "user" && kind !== "permissions" && stored.has(identity) && !held.has(identity),
  );
  if (first === undefined) return few(rebound);
  const more = rest.length > 0 ? ` and ${counted(rest.length, "other object")}` : "";
  return [
    ...few(rebound),
    `the broker has lost the ${describePlanned(first)}${more}, which only up --refresh restores`,
  ];
}

/** Empty for a run that changes nothing. */
export function summarize(transition: Transition): string[] {
  return [
    ...lacking(transition),
    ...routing(transition),
    ...[retirements, replacements, changesOfOwner, ownDeletions].flatMap((describe) => few(describe(transition))),
  ];
}
