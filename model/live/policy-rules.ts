// Only one policy applies to an object, so ours can be outranked, or can push another aside.

import type { Policy } from "../rabbitmq/definitions";
import { exactName } from "../rabbitmq/routing/pattern";
import { contenders, ranked } from "../rabbitmq/routing/policies";
import type { RoutingNode } from "../rabbitmq/routing/vhost";
import { quote } from "../util/text";
import type { LiveFinding, Situation } from "./facts";

const SIZE_AND_MIRRORING = /^(ha-|queue-|max-length|max-in-memory-|overflow$|target-group-size$)/;
export const KEYS_THAT_MATTER = {
  exchange: /^(alternate-exchange$|federation-)/,
  queue:
    /^(dead-letter-|federation-|ha-mode$|max-length|max-age$|message-ttl$|expires$|overflow$|delivery-limit$|consumer-timeout$)/,
};
/** For these, another value is no replacement: it takes messages away from whoever had them. */
const ROUTES = ["alternate-exchange", "dead-letter-exchange"];

/** What services such as Amazon MQ install: it matches everything, ranks lowest, and only bounds or mirrors queues, dropping nothing. */
export function isManagedCatchAll({ pattern, priority, definition }: Policy): boolean {
  return (
    /^\^?(\.\*\$?)?$/.test(pattern) &&
    priority <= 1 &&
    definition.overflow !== "drop-head" &&
    Object.keys(definition).every((key) => SIZE_AND_MIRRORING.test(key))
  );
}

const certainly = (node: RoutingNode) =>
  node.settings.matches.filter(({ certain }) => certain).map(({ policy }) => policy);

/** The keys of `policy` that would stop applying to `place` if `winner` applied instead. */
function lostKeys(node: RoutingNode, policy: Policy, winner: Policy, isLost: (key: string) => boolean): string[] {
  return Object.keys(policy.definition).filter(
    (key) =>
      KEYS_THAT_MATTER[node.kind].test(key) &&
      winner.definition[key] !== policy.definition[key] &&
      !(node.kind === "queue" && Object.hasOwn(node.arguments, `x-${key}`)) &&
      !(node.kind === "exchange" && Object.hasOwn(node.arguments, key)) &&
      (node.type === "classic" || key !== "ha-mode") &&
      isLost(key),
  );
}

export function* policyConflicts({ plan, plans, after, before }: Situation): Iterable<LiveFinding> {
  const ours = new Set(plan.definitions.policies);
  if (ours.size === 0) return;
  const listed = new Set(
    plans.flatMap(({ objects }) => objects.filter(({ group }) => group.kind === "policy").map(({ object }) => object)),
  );
  const declared = new Set(plans.flatMap(({ definitions }) => definitions.policies));
  const { exchanges, queues, references } = plan.definitions;
  const named = new Set([...exchanges, ...queues, ...references].map(({ name }) => name));

  for (const node of [...after.exchanges.values(), ...after.queues.values()]) {
    const matches = certainly(node);
    const own = matches.filter((candidate) => ours.has(candidate));
    const policy = own.find((candidate) => !listed.has(candidate)) ?? own[0];
    const other = matches.find((candidate) => candidate !== policy);
    if (policy === undefined || other === undefined || node.name === "") continue;
    // Between two listed policies, or two that patterns made, the ranking is what the declaration asked for.
    if (declared.has(other) && listed.has(other) === listed.has(policy)) continue;
    const about = { kind: node.kind, name: node.name, policies: [policy.name, other.name], level: "error" as const };

    if (other.priority >= policy.priority) {
      const keys = lostKeys(node, policy, other, () => true);
      const isTie = other.priority === policy.priority;
      if (keys.length === 0 || !named.has(node.name)) continue;
      yield {
        ...about,
        rule: isTie ? "policy-tie" : "policy-shadowed",
        message: `Policy ${ranked(other)} ${isTie ? "ties with" : "outranks"} ${ranked(policy)}, and only one applies, so ${keys.join(", ")} ${isTie ? "may" : "would"} not be in force.`,
        fix: `Narrow the pattern of ${quote(other.name)}, or raise the priority of ${quote(policy.name)} and copy the other's keys into its definition.`,
      };
    } else if (declared.has(other) || before?.find(node)?.settings.policy?.name !== policy.name) {
      // A holding queue is better off without other policies' keys, and so is any exchange without a dead route.
      if (node.marker && node.isHolding) continue;
      const isRoute = (key: string) => ROUTES.includes(key) && after.exchanges.has(other.definition[key] as string);
      const keys = lostKeys(node, other, policy, (key) => isRoute(key) || !Object.hasOwn(policy.definition, key));
      if (keys.length === 0) continue;
      yield {
        ...about,
        rule: "policy-displaced",
        message: `Policy ${ranked(policy)} would push aside ${ranked(other)}, since only one applies, and with it ${keys.join(", ")}.`,
        fix: keys.includes("alternate-exchange")
          ? `To keep that route, set unroutable to { exchange: ${quote(other.definition["alternate-exchange"])}, existing: true }.`
          : `Copy those keys into the definition of ${quote(policy.name)}.`,
      };
    }
  }
}

export function* policyTaken({ plan, facts }: Situation): Iterable<LiveFinding> {
  const live = new Map(facts?.definitions.policies.map((policy) => [policy.name, policy]));
  for (const { kind, object, group } of plan.objects) {
    // A listed policy is ours by definition, and a prefix may change.
    if (kind !== "policy" || group.kind === "policy" || exactName(object.pattern) === undefined) continue;
    const pattern = live.get(object.name)?.pattern;
    if (pattern === undefined || pattern === object.pattern) continue;
    yield {
      rule: "name-taken",
      level: "error",
      kind,
      name: object.name,
      policies: [],
      message: `The broker has another policy of this name, with the pattern ${quote(pattern)}, which would be overwritten.`,
      fix: "Give ours another policy.name.",
    };
  }
}

export function* ownAlternate({ plan, after }: Situation): Iterable<LiveFinding> {
  for (const reference of plan.definitions.references) {
    const node = after.find(reference);
    const argument = node?.arguments["alternate-exchange"];
    if (node === undefined || argument === undefined) continue;
    const policy = certainly(node).find(
      (match) => exactName(match.pattern) !== undefined && plan.definitions.policies.includes(match),
    );
    const wanted = policy?.definition["alternate-exchange"];
    if (wanted === undefined || wanted === argument) continue;
    yield {
      ...reference,
      rule: "alternate-already-set",
      level: "error",
      policies: [],
      message: `It has the alternate exchange ${quote(argument)} in its arguments, which no policy overrides, so ${quote(wanted)} would catch nothing.`,
      fix: `Set its unroutable to { enabled: false }, and list ${quote(argument)} with existing: true so that it gets the policy instead.`,
    };
  }
}

/** A pattern that only the broker can evaluate is no pass, where a match would lose messages. */
export function* uncertainPolicies({ plan, after }: Situation): Iterable<LiveFinding> {
  const { exchanges, queues, references, policies } = plan.definitions;
  const ours = new Set(policies);
  const named = [
    ...exchanges.map(({ name }) => after.exchanges.get(name)),
    ...queues.map(({ name }) => after.queues.get(name)),
    ...references.map((reference) => after.find(reference)),
  ];

  for (const node of named.filter((found) => found !== undefined)) {
    const own = certainly(node).find((policy) => ours.has(policy));
    const isHolding = node.marker && node.isHolding;
    for (const { policy, certain } of node.settings.matches) {
      if (certain || ours.has(policy) || !contenders(node.settings.matches).includes(policy)) continue;
      const lost = own === undefined ? [] : lostKeys(node, own, policy, () => true);
      const drops = isHolding && dropsMessages(policy);
      if (lost.length === 0 && !drops) continue;
      yield {
        rule: "cannot-tell",
        level: "error",
        kind: node.kind,
        name: node.name,
        policies: [own?.name ?? "", policy.name],
        message: `Only the broker can tell whether the pattern of policy ${ranked(policy)} matches this name. If it does, ${drops ? "it drops what this queue keeps" : `${lost.join(", ")} will not be in force`}.`,
        fix: "Write that pattern without lookaround or backreferences, or give ours a higher priority.",
      };
    }
  }
}

function dropsMessages({ definition }: Policy): boolean {
  return (
    definition.overflow === "drop-head" ||
    ["message-ttl", "expires", "delivery-limit"].some((key) => Object.hasOwn(definition, key))
  );
}
