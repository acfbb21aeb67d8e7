// What a declaration needs the broker to have, and what it needs the broker not to have.

import { isDeepStrictEqual } from "node:util";
import { objectsOf, type VhostPlan } from "../../plan/combine";
import { ROUTE_KEY } from "../../rabbitmq/policy-keys";
import { isPrimary, markerOf } from "../../rabbitmq/roles";
import { exactName } from "../../rabbitmq/routing/pattern";
import { RoutingNode, VhostIndex } from "../../rabbitmq/routing/vhost";
import { nearest, quote } from "../../util/text";
import type { BrokerFacts } from "../broker-facts";
import { CheckContext } from "../context";
import type { Named } from "../finding";
import { ourPolicy } from "../rivalry";
import { defineRule, type RuleMatch } from "../rule";

const vhostMissing = defineRule({
  id: "vhost-missing",
  levels: ["error"],
  summary: "A vhost that does not exist, or on which the deploying user has no permissions.",
  onlyIn: ["preview"],
  isAbsence: true,
  *find({ plan, broker, definitions }) {
    if (broker === undefined || broker.hasVhost || plan?.createVhost) return;
    yield {
      level: "error",
      object: { kind: "vhost", name: definitions.vhost },
      message: `The broker has no such vhost, or user ${quote(broker.deployer)} has no permissions on it.`,
      fix: "Correct the name, give the user permissions, or set createVhost: true on a Topology.",
    };
  },
});

const existingMissing = defineRule({
  id: "existing-missing",
  levels: ["error", "warning"],
  summary: "A queue or exchange that the declaration counts on, and that the broker lacks. A warning for a user.",
  onlyIn: ["preview", "status"],
  isAbsence: true,
  *find({ plan, before, broker }) {
    if (plan === undefined || before === undefined) return;
    for (const { kind, name } of plan.definitions.references) {
      if (before.find({ kind, name }) !== undefined) continue;
      const meant = nearest(name, [...(kind === "queue" ? before.queues : before.exchanges).keys()]);
      const fix = `${meant ? `Did you mean ${quote(meant)}? ` : ""}Correct the name, declare it, or add dependsOn on whatever creates it.`;
      const message = "The declaration counts on it, and it is not in this vhost.";
      yield { level: "error", object: { kind, name }, cause: `${kind} ${fix}`, message, fix };
    }

    if (broker?.users === undefined) return;
    const users = new Set([...broker.users, ...objectsOf(plan, "user")].map(({ name }) => name));
    for (const { name } of objectsOf(plan, "permissions").filter((permissions) => !users.has(permissions.name))) {
      yield {
        level: "warning",
        object: { kind: "user", name },
        message: "The broker has no such user.",
        fix: "Correct the name, or declare it.",
      };
    }
  },
});

const taken = (object: Named, message: string, fix: string): RuleMatch<"error"> => ({
  level: "error",
  object,
  cause: `${object.kind} ${message}`,
  message,
  fix,
});

/** Nothing of ours is there yet, so whatever is there is someone else's. */
function isFirstRun({ objects }: VhostPlan, before: VhostIndex): boolean {
  const policies = new Set(before.definitions.policies.map(({ name }) => name));
  const traces = objects.flatMap(({ kind, object }) => {
    if (kind === "policy") return policies.has(object.name);
    return (kind === "queue" || kind === "exchange") && markerOf(object)
      ? before.find({ kind, name: object.name }) !== undefined
      : [];
  });
  return traces.length > 0 && !traces.includes(true);
}

function* takenObjects(context: CheckContext, plan: VhostPlan, before: VhostIndex): Iterable<RuleMatch<"error">> {
  const livePatterns = new Map(before.definitions.policies.map(({ name, pattern }) => [name, pattern]));

  /** One that an application declared again has lost its mark, but still has the safety net that we made before it. */
  function isOurPrimary(live: RoutingNode): boolean {
    const planned = context.index.find(live);
    const hasOurPolicy = planned?.settings.matches.some(
      ({ policy }) =>
        context.isOurs(policy, planned) && exactName(policy.pattern) !== undefined && livePatterns.has(policy.name),
    );
    const alternate = before.fallbackOf(live);
    return (
      isPrimary(live) || hasOurPolicy || (alternate?.marker !== undefined && alternate.name === planned?.fallbackName)
    );
  }

  for (const { kind, object, group } of plan.objects) {
    if (kind === "policy") {
      const pattern = livePatterns.get(object.name) ?? object.pattern;
      // A listed policy is ours by definition, and a prefix may change.
      if (pattern === object.pattern || group.kind === "policy" || exactName(object.pattern) === undefined) continue;
      const message = `The broker has another policy of this name, with the pattern ${quote(pattern)}, which would be overwritten.`;
      yield taken({ kind, name: object.name }, message, "Give ours another policy.name.");
    } else if (kind === "queue" || kind === "exchange") {
      const live = before.find({ kind, name: object.name });
      const ours = markerOf(object);
      if (live === undefined || (ours ? isDeepStrictEqual(live.marker, ours) : isOurPrimary(live))) continue;
      yield taken(
        live,
        `The broker has ${kind === "queue" ? "a queue" : "an exchange"} of this name that this declaration did not create. Pulumi would take it over, and could later delete it.`,
        "Set existing: true to refer to it, or choose another name.",
      );
    }
  }
}

function* takenUsers(plan: VhostPlan, { users = [], deployer }: BrokerFacts): Iterable<RuleMatch<"error">> {
  if (objectsOf(plan, "permissions").some(({ name }) => name === deployer)) {
    const message = "This user deploys, and would lose the rights to do so.";
    yield taken({ kind: "user", name: deployer }, message, "Give the application a user of its own.");
  }
  const liveTags = new Map(users.map(({ name, tags }) => [name, tags]));
  for (const { name, knownBy } of objectsOf(plan, "user")) {
    if (name === deployer || (liveTags.get(name)?.some((tag) => knownBy?.includes(tag)) ?? true)) continue;
    yield taken(
      { kind: "user", name },
      "The broker has a user of this name that this topology did not create. Pulumi would overwrite its password, and could then delete it.",
      "Set existing: true to change only its permissions. To move it here, first remove it from the other topology and run up. After a rename, set renamedFrom.",
    );
  }
}

const nameTaken = defineRule({
  id: "name-taken",
  levels: ["error"],
  summary:
    "A queue, exchange, policy or user of that name that we did not create, or a vhost whose settings `createVhost` would erase.",
  onlyIn: ["preview"],
  *find(context) {
    const { plan, broker, before } = context;
    if (plan === undefined || broker === undefined || before === undefined) return;
    if (plan.createVhost && broker.vhostHasSettings && isFirstRun(plan, before)) {
      const message = "It exists, and creating it again would erase its description, tags and default queue type.";
      yield taken({ kind: "vhost", name: plan.definitions.vhost }, message, "Remove createVhost.");
    }
    yield* takenObjects(context, plan, before);
    yield* takenUsers(plan, broker);
  },
});

const alternateAlreadySet = defineRule({
  id: "alternate-already-set",
  levels: ["error"],
  summary: "An existing exchange whose `alternate-exchange` argument overrides our policy.",
  onlyIn: ["preview", "status"],
  *find(context) {
    for (const exchange of context.exchanges.filter((node) => context.ownership?.refersTo(node))) {
      const { value, from } = exchange.fallback;
      const policy = ourPolicy(context, exchange);
      const wanted =
        policy && exactName(policy.pattern) !== undefined ? policy.definition[ROUTE_KEY.exchange] : undefined;
      if (from !== "argument" || wanted === undefined || wanted === value) continue;
      yield {
        level: "error",
        object: exchange,
        cause: quote(value),
        message: `It has the alternate exchange ${quote(value)} in its arguments, which no policy overrides, so ${quote(wanted)} would catch nothing.`,
        fix: `Set its unroutable to { enabled: false }, and list ${quote(value)} with existing: true so that it gets the policy instead.`,
      };
    }
  },
});

export const NAME_RULES = [vhostMissing, existingMissing, nameTaken, alternateAlreadySet];
