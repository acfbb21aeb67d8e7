// What the rules share: the indexed vhost, and what its objects are for.

import type { Definitions, Policy } from "../rabbitmq/definitions";
import { isHoldingRole } from "../rabbitmq/roles";
import { cached } from "../util/collections";
import { exactName } from "../rabbitmq/routing/pattern";
import type { Setting } from "../rabbitmq/routing/policies";
import { type Hop, type Message, Router } from "../rabbitmq/routing/router";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { type FailureTrial, runTrials } from "./trials";
import { MOST_HOPS, strayMessages } from "./samples";

export interface Loss {
  message: Message;
  hops: Hop[];
}

export class CheckContext {
  readonly router: Router;
  readonly index: VhostIndex;
  /** Without the default exchange, and the built-in ones that nothing uses. */
  readonly exchanges: RoutingNode[];
  /** Without references, of which nothing is known. */
  readonly queues: RoutingNode[];
  /** The exchanges that take dead letters or unroutable messages. */
  readonly fallbacks = new Set<RoutingNode>();
  private readonly holding = new Set<RoutingNode>();
  private readonly broadPolicies = new Set<Policy>();
  private readonly losses = new Map<RoutingNode, Loss | undefined>();
  private taken?: FailureTrial[];

  constructor(
    readonly definitions: Definitions,
    private readonly ownPolicies?: ReadonlySet<string>,
  ) {
    this.router = new Router(definitions);
    this.index = this.router.index;
    this.exchanges = [...this.index.exchanges.values()].filter(isInUse);
    this.queues = [...this.index.queues.values()].filter(({ isReference }) => !isReference);

    const ends = new Set<RoutingNode | undefined>();
    for (const node of [...this.exchanges, ...this.queues]) {
      const fallback = this.index.fallbackOf(node);
      // A control exchange falls back on the primary, which is where applications publish.
      if (fallback === undefined || node.marker?.role === "control") continue;
      this.fallbacks.add(fallback);
      if (!looksLikeWaitQueue(node)) ends.add(fallback);
    }
    for (const queue of this.queues) {
      if (queue.marker ? isHoldingRole(queue.marker.role) : this.isEndOfTheLine(queue, ends)) this.holding.add(queue);
      else
        for (const { policy } of [...queue.settings.matches, ...queue.settings.operatorMatches])
          this.broadPolicies.add(policy);
    }
  }

  get trials(): FailureTrial[] {
    return (this.taken ??= runTrials(this));
  }

  /** One of ours, or any queue that gets only failed messages and passes none on. */
  isHolding(queue: RoutingNode): boolean {
    return this.holding.has(queue);
  }

  /** A policy should have given it a fallback. The rules for policies say why it did not, and once is enough. */
  wasMeantToFallBack({ kind, settings }: RoutingNode): boolean {
    const key = kind === "queue" ? "dead-letter-exchange" : "alternate-exchange";
    const candidates = [...settings.aimed.slice(0, 1), ...settings.matches];
    return candidates.some(({ policy, certain }) => certain && Object.hasOwn(policy.definition, key));
  }

  /** Whether a setting reaches a queue from a policy that was written for others. */
  isImposed(queue: RoutingNode, { from, policy }: Setting): boolean {
    if (policy === undefined) return false;
    if (queue.marker === undefined) return this.broadPolicies.has(policy);
    const isOwn = from === "policy" && (this.ownPolicies?.has(policy.name) ?? true);
    return !isOwn || exactName(policy.pattern) !== queue.name;
  }

  /** A message that no binding of this exchange matches, and that certainly ends in no queue. */
  strayLoss(exchange: RoutingNode): Loss | undefined {
    return cached(this.losses, exchange, () => {
      for (const message of strayMessages(exchange)) {
        const { queues, certain, hops } = this.router.route(message, MOST_HOPS);
        const isStray = hops[0]?.end === "unmatched" || hops[1]?.via === "alternate";
        if (isStray && certain && queues.length === 0) return { message, hops };
        if (hops.length >= MOST_HOPS) break;
        if (hops.every((hop) => hop.kind === "queue" || this.index.find(hop)?.routingType !== "topic")) break;
      }
      return undefined;
    });
  }

  private isEndOfTheLine(queue: RoutingNode, ends: Set<RoutingNode | undefined>): boolean {
    const sources = queue.incoming.map(({ source }) => this.index.exchanges.get(source));
    const onward = queue.fallbackName;
    const staysHere = onward === undefined || queue.incoming.some(({ source }) => source === onward);
    return sources.length > 0 && sources.every((source) => ends.has(source)) && staysHere;
  }
}

function isInUse({ name, outgoing, incoming, isReference, settings }: RoutingNode): boolean {
  if (!name.startsWith("amq.")) return name !== "";
  const isNamed = settings.matches.some(({ policy }) => exactName(policy.pattern) === name);
  return isReference || isNamed || outgoing.length + incoming.length > 0;
}

/** Its dead letters are on their way back to work. A TTL from a pattern that matches any name says nothing of that. */
function looksLikeWaitQueue(node: RoutingNode): boolean {
  const { value, policy } = node.settings.get("message-ttl");
  return node.kind === "queue" && value !== undefined && (policy === undefined || /\w/.test(policy.pattern));
}
