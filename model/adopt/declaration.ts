// The declaration that gives an existing vhost the safety net, and changes nothing else.

import { reviewRun } from "../change/run";
import type { Finding } from "../check";
import type { ExchangeArgs, OwnPolicyArgs, QueueArgs, UnroutableArgs } from "../declaration/arguments";
import { nameFault } from "../declaration/names";
import type { TopologyConfig } from "../declaration/schema";
import { planTopology } from "../plan";
import { OWN_PRIORITY } from "../plan/patterns/policy";
import { limitsPolicyName } from "../plan/patterns/queue";
import { expiredQueueName } from "../plan/patterns/unroutable-queue";
import { can, seriesOf } from "../rabbitmq/capabilities";
import { BUILT_IN_EXCHANGES, DEFAULT_VHOST, type Definitions } from "../rabbitmq/definitions";
import { KEYS_THAT_MATTER, keysSetBy, LIMIT_KEYS, ROUTE_KEY } from "../rabbitmq/policy-keys";
import { retiredIn } from "../rabbitmq/retired";
import type { Settings } from "../rabbitmq/routing/policies";
import { type RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { printable, quote } from "../util/text";

export interface Adoption {
  name: string;
  declaration: TopologyConfig;
  /** What the first `up` creates. */
  managed: Definitions;
  /** The exchanges that get no policy, each with the reason. */
  uncovered: { name: string; reason: string }[];
  /** The errors that no declaration can mend, which it accepts so that it can be deployed. */
  unmended: Finding[];
}

const isUsableKey = (name: string) => name !== "__proto__" && printable(name) === name;

/** `wanted`, or the same with the lowest number that makes it free. */
export function freeName(wanted: string, taken: Set<string>): string {
  let name = wanted;
  for (let number = 2; taken.has(name); number++) name = `${wanted}-${number}`;
  taken.add(name);
  return name;
}

export function topologyNameFor(vhost: string): string {
  return vhost === DEFAULT_VHOST ? "default" : vhost.replace(/[^\p{L}\p{N}-]+/gu, "-").slice(0, 50);
}

export function adopt(name: string, live: Definitions): Adoption {
  const index = new VhostIndex(live);
  const policyNames = new Set(live.policies.map((policy) => policy.name));
  const retired = retiredIn(live);
  const exchanges: Record<string, ExchangeArgs> = {};
  const uncovered: Adoption["uncovered"] = [];

  for (const exchange of [...index.exchanges.values()].sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const isIdleBuiltIn =
      BUILT_IN_EXCHANGES.has(exchange.name) && exchange.outgoing.length + exchange.incoming.length === 0;
    if (exchange.marker !== undefined || (isIdleBuiltIn && exchange.name !== "")) continue;
    const reason = retired.has(`exchange ${exchange.name}`)
      ? "it is retired, and prune will delete it"
      : whyUncovered(index, exchange);
    if (reason === undefined) exchanges[exchange.name] = coveringArgs(exchange, policyNames);
    else uncovered.push({ name: exchange.name, reason });
  }

  const queues = live.queues
    .filter(
      (queue) =>
        queue.durable &&
        !queue.autoDelete &&
        isUsableKey(queue.name) &&
        index.queues.get(queue.name)?.marker === undefined,
    )
    .map((queue): [string, QueueArgs] => [queue.name, { existing: true }])
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const unroutable = Object.keys(exchanges).length > 0 ? safetyNet(name, index, policyNames) : undefined;
  const isOld = can(live.version, "quorumQueues") && !can(live.version, "policiesByQueueType");
  const declaration: TopologyConfig = {
    vhost: live.vhost,
    // A queue's own policy differs on an old broker, and only what is stated decides a plan.
    ...(isOld && unroutable && { brokerVersion: seriesOf(live.version ?? "") }),
    ...(unroutable && { unroutable, exchanges }),
    ...(queues.length > 0 && { queues: Object.fromEntries(queues) }),
  };

  const plan = planTopology(name, declaration);
  const facts = { definitions: live, hasVhost: true, vhostHasSettings: false, exchangeTypes: ["fanout"], deployer: "" };
  // Accepting a refusal would not make it deployable, and an old export may be bound for a newer broker.
  const unmended = reviewRun(plan, facts).filter(({ level, rule }) => level === "error" && rule !== "broker-refuses");
  if (unmended.length > 0) {
    const reason = "The broker was like this at import. Mend it, and remove this entry.";
    declaration.accept = unmended.flatMap(({ rule, objects }) =>
      objects.map((object) => ({ rule, name: object.name, reason })),
    );
  }
  return { name, declaration, managed: plan.definitions, uncovered, unmended };
}

function whyUncovered(index: VhostIndex, exchange: RoutingNode): string | undefined {
  const { name, fallback, fallbackName } = exchange;
  if (name === "") return "the default exchange can have no alternate exchange";
  if (!isUsableKey(name)) return "its name cannot be declared";
  if (exchange.isDelayed) return "an alternate exchange would get a copy of every delayed message";
  if (name.startsWith("amq.rabbitmq.") || exchange.type === "x-federation-upstream") return "it is the broker's own";
  if (fallback.doubt !== undefined) return `its alternate exchange is uncertain: ${fallback.doubt}`;
  if (fallbackName !== undefined && index.exchanges.has(fallbackName))
    return `it already has the alternate exchange ${quote(fallbackName)}`;
  if (fallback.from === "argument") {
    return `its argument names the alternate exchange ${quote(fallbackName)}, which is missing, and no policy overrides an argument. Declare that exchange`;
  }
  const fork = upstreamFork(index, exchange);
  return (
    fork &&
    `${quote(fork.name)} sends some messages both here and elsewhere, so an alternate exchange would copy messages that were delivered`
  );
}

/** An exchange that can send one message both toward `start` and somewhere else. */
function upstreamFork(index: VhostIndex, start: RoutingNode): RoutingNode | undefined {
  const reached = new Set([start]);
  for (const place of reached) {
    for (const binding of place.incoming) {
      const source = index.exchanges.get(binding.source);
      if (source === undefined) continue;
      const others = source.outgoing.filter((other) => index.destinationOf(other) !== place);
      if (others.some((other) => source.type !== "direct" || other.routingKey === binding.routingKey)) return source;
      reached.add(source);
    }
  }
  return undefined;
}

function outranking(...objects: Settings[]): OwnPolicyArgs {
  const top = Math.max(...objects.map(({ aimed }) => aimed[0]?.policy.priority ?? 0));
  return top >= OWN_PRIORITY ? { priority: top + 1 } : {};
}

function coveringArgs({ name, settings }: RoutingNode, policyNames: Set<string>): ExchangeArgs {
  const policy = outranking(settings);
  // Only one policy applies, so ours must carry on what the present one does for this exchange.
  const carried = Object.entries(settings.matches[0]?.policy.definition ?? {}).filter(
    ([key]) => key !== ROUTE_KEY.exchange && KEYS_THAT_MATTER.exchange.some((matters) => matters === key),
  );
  if (carried.length > 0) policy.definition = Object.fromEntries(carried);

  const usual = `${name}.unroutable`;
  const chosen = freeName(nameFault(usual) === undefined ? usual : `${topologyNameFor(name)}.unroutable`, policyNames);
  if (chosen !== usual) policy.name = chosen;
  return { existing: true, ...(Object.keys(policy).length > 0 && { unroutable: { policy } }) };
}

function safetyNet(topology: string, index: VhostIndex, policyNames: Set<string>): UnroutableArgs {
  const taken = new Set([...index.exchanges.keys(), ...index.queues.keys()]);
  const name = freeName(`${topology.replace(/^amq$/, "amq-")}.unroutable`, taken);
  const expiredQueue = freeName(expiredQueueName(name), taken);
  const both = [name, expiredQueue].map((one) => index.policies.settings({ kind: "queue", name: one, type: "quorum" }));
  const rank = outranking(...both);
  const isHarmed = both.some(({ matches }) => matches.some(({ policy }) => keysSetBy(policy, LIMIT_KEYS).length > 0));
  const renamed = expiredQueue === expiredQueueName(name) ? undefined : { expiredQueue };
  if (!isHarmed && rank.priority === undefined && !policyNames.has(limitsPolicyName(name)))
    return { name, ...(renamed && { queues: [renamed] }) };
  // A policy of its own keeps the others away. It needs a key, and this one changes nothing.
  const policy = {
    name: freeName(limitsPolicyName(name), policyNames),
    ...rank,
    definition: { overflow: "reject-publish" },
  };
  return { name, queues: [{ ...renamed, policy }] };
}
