// What the rules share: the indexed vhost, and what its objects are for.

import type { Definitions, Policy } from "../rabbitmq/definitions";
import { exactName } from "../rabbitmq/routing/pattern";
import type { Setting } from "../rabbitmq/routing/policies";
import { type Hop, type Message, Router } from "../rabbitmq/routing/router";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { cached } from "../util/collections";
import { MOST_HOPS, strayMessages } from "./samples";
import { type FailureTrial, runTrials } from "./trials";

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
  readonly fallbacks: ReadonlySet<RoutingNode>;
  private readonly broadPolicies = new Set<Policy>();
  private readonly losses = new Map<RoutingNode, Loss | undefined>();
  private taken?: FailureTrial[];

  constructor(
    readonly definitions: Definitions,
    private readonly ownPolicies?: ReadonlySet<string>,
  ) {
    this.router = new Router(definitions);
    this.index = this.router.index;
    const nodes = this.index.nodesInUse;
    this.exchanges = nodes.filter(({ kind }) => kind === "exchange");
    this.queues = nodes.filter(({ kind }) => kind === "queue");
    this.fallbacks = new Set(nodes.flatMap((node) => this.index.failureExchangeOf(node) ?? []));
    for (const { settings } of this.queues.filter(({ isHolding }) => !isHolding)) {
      for (const { policy } of [...settings.matches, ...settings.operatorMatches]) this.broadPolicies.add(policy);
    }
  }

  get trials(): FailureTrial[] {
    return (this.taken ??= runTrials(this));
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
}
