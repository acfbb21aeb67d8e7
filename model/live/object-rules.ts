// What a declaration needs the broker to have, and what it needs the broker not to have.

import { BUILT_IN_EXCHANGES } from "../rabbitmq/definitions";
import { isPrimary, markerOf } from "../rabbitmq/roles";
import type { Plan } from "../plan";
import { exactName } from "../rabbitmq/routing/pattern";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { nearest, quote } from "../util/text";
import type { LiveFinding, Situation } from "./facts";

const error = (rule: LiveFinding["rule"], kind: string, name: string, message: string, fix: string): LiveFinding => ({
  rule,
  level: "error",
  kind,
  name,
  message,
  fix,
  policies: [],
});
const absence = (...terms: Parameters<typeof error>): LiveFinding => ({ ...error(...terms), isAbsence: true });

/** Nothing of ours is there yet, so whatever is there is someone else's. */
function isFirstRun({ objects }: Plan, before: VhostIndex): boolean {
  const policies = new Set(before.definitions.policies.map(({ name }) => name));
  const traces = objects.flatMap(({ kind, object }) => {
    if (kind === "policy") return policies.has(object.name);
    return (kind === "queue" || kind === "exchange") && markerOf(object)
      ? before.find({ kind, name: object.name }) !== undefined
      : [];
  });
  return traces.length > 0 && !traces.includes(true);
}

export function* vhostAndPlugins({ plan, plans, facts, before }: Situation): Iterable<LiveFinding> {
  if (facts === undefined || before === undefined) return;
  const { vhost } = facts.definitions;
  if (!facts.hasVhost && !plans.some(({ createVhost }) => createVhost)) {
    yield absence(
      "vhost-missing",
      "vhost",
      vhost,
      "The broker has no such vhost.",
      "Correct the name, or set createVhost: true on a Topology.",
    );
  }
  if (plan.createVhost && facts.vhostHasSettings && isFirstRun(plan, before)) {
    const message = "It exists, and creating it again would erase its description, tags and default queue type.";
    yield error("name-taken", "vhost", vhost, message, "Remove createVhost.");
  }
  for (const { name, type } of plan.definitions.exchanges) {
    if (facts.exchangeTypes.includes(type)) continue;
    const fix = "Enable the plugin that provides it. A redelivery chain needs none without plugin: true.";
    yield absence("plugin-missing", "exchange", name, `The broker has no exchange type ${quote(type)}.`, fix);
  }
}

export function* existingMissing({ plan, facts, after, before }: Situation): Iterable<LiveFinding> {
  if (facts === undefined || before === undefined) return;
  for (const { kind, name } of plan.definitions.references) {
    if (!after.find({ kind, name })?.isReference || (kind === "exchange" && BUILT_IN_EXCHANGES.has(name))) continue;
    const meant = nearest(name, [...(kind === "queue" ? before.queues : before.exchanges).keys()]);
    const fix = `${meant ? `Did you mean ${quote(meant)}? ` : ""}Correct the name, declare it, or add dependsOn on whatever creates it.`;
    yield absence("existing-missing", kind, name, "The declaration counts on it, and it is not in this vhost.", fix);
  }
}

export function* namesTaken({ plan, before, after }: Situation): Iterable<LiveFinding> {
  if (before === undefined) return;
  const livePolicies = new Set(before.definitions.policies.map(({ name }) => name));

  /** One that an application declared again has lost its mark, but still has the safety net that we made before it. */
  function isOurPrimary(live: RoutingNode): boolean {
    const planned = after.find(live);
    const policies = planned?.settings.matches.filter(({ policy }) => plan.definitions.policies.includes(policy)) ?? [];
    const hasOurPolicy = policies.some(
      ({ policy }) => exactName(policy.pattern) !== undefined && livePolicies.has(policy.name),
    );
    const alternate = before?.fallbackOf(live);
    return (
      isPrimary(live) || hasOurPolicy || (alternate?.marker !== undefined && alternate.name === planned?.fallbackName)
    );
  }

  for (const { kind, object } of plan.objects) {
    if (kind !== "queue" && kind !== "exchange") continue;
    const live = before.find({ kind, name: object.name });
    const ours = markerOf(object);
    if (live === undefined) continue;
    if (ours ? live.marker?.role === ours.role && live.marker.serves === ours.serves : isOurPrimary(live)) continue;
    yield error(
      "name-taken",
      kind,
      object.name,
      `The broker has ${kind === "queue" ? "a queue" : "an exchange"} of this name that this declaration did not create. Pulumi would take it over, and could later delete it.`,
      "Set existing: true to refer to it, or choose another name.",
    );
  }
}

export function* users({ plan, plans, facts }: Situation): Iterable<LiveFinding> {
  if (facts?.users === undefined) return;
  const live = new Map(facts.users.map((user) => [user.name, user]));
  const declared = new Map(
    plans.flatMap(({ objects }) =>
      objects.flatMap(({ kind, object }) => (kind === "user" ? [[object.name, object.knownBy] as const] : [])),
    ),
  );

  for (const { kind, object } of plan.objects) {
    if (kind !== "permissions") continue;
    const { name } = object;
    const user = live.get(name);
    if (name === facts.deployer) {
      yield error(
        "name-taken",
        "user",
        name,
        "This user deploys, and would lose the rights to do so.",
        "Give the application a user of its own.",
      );
    } else if (
      declared.has(name) &&
      user !== undefined &&
      !user.tags.some((tag) => declared.get(name)?.includes(tag))
    ) {
      const message =
        "The broker has a user of this name that this topology did not create. Pulumi would overwrite its password, and could then delete it.";
      yield error(
        "name-taken",
        "user",
        name,
        message,
        "Set existing: true to change only its permissions. To move it here, first remove it from the other topology and run up. After a rename, set renamedFrom.",
      );
    } else if (!declared.has(name) && user === undefined) {
      yield {
        ...absence(
          "existing-missing",
          "user",
          name,
          "The broker has no such user.",
          "Correct the name, or declare it.",
        ),
        level: "warning",
      };
    }
  }
}
