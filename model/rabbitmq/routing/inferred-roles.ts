// What someone else's queue is for, going by its settings, by what leads to it and from it, and then by names.

import { cached, groupBy } from "../../util/collections";
import {
  delayedQueueOf,
  failingQueueOf,
  hintsAtFailure,
  hintsAtWaiting,
  isFailureKey,
  namesBroadcast,
  namesClientQueue,
  namesFailureQueue,
} from "../conventions";
import type { InferredRole, RoutingNode } from "./graph";
import type { WithLadders } from "./ladder";

/** With nothing else to go by, a longer TTL bounds a backlog, and a shorter one is a delay. */
const LONGEST_LIKELY_DELAY = 3_600_000;

/** It lasts only as long as its client does. */
function isTemporary({ kind, name, properties, arguments: table }: RoutingNode): boolean {
  if (properties.autoDelete) return true;
  return kind === "queue" && (table["x-expires"] !== undefined || namesClientQueue(name));
}

/** A client, or a restart, may delete it at any time. */
export function comesAndGoes(node: RoutingNode): boolean {
  return isTemporary(node) || node.properties.durable === false;
}

/** Its publishers do not count on anyone getting a message: only queues that come and go ever do. */
export function isBroadcast(index: WithLadders, exchange: RoutingNode): boolean {
  if (namesBroadcast(exchange.name)) return true;
  const listeners = exchange.outgoing.map((binding) => index.destinationOf(binding));
  if (listeners.some((listener) => listener?.role?.role !== "temporary")) return false;
  return listeners.length + exchange.unlisted > 0 || exchange.properties.autoDelete === true;
}

export class RoleInference {
  private readonly waits = new Map<RoutingNode, boolean>();
  private readonly targets = new Map<RoutingNode, RoutingNode[]>();
  private rejecting?: Set<RoutingNode | undefined>;
  private failing?: Map<RoutingNode | undefined, RoutingNode[]>;

  constructor(private readonly index: WithLadders) {}

  of(queue: RoutingNode): InferredRole {
    if (this.isWait(queue)) return { role: "wait", serves: this.waitsFor(queue) };
    const keeping = this.keepingFailures(queue);
    if (keeping !== undefined) return keeping;
    return { role: isTemporary(queue) ? "temporary" : "work", serves: queue.name };
  }

  private keepingFailures(queue: RoutingNode): InferredRole | undefined {
    const { index } = this;
    const { name, incoming } = queue;
    const sources = incoming.map(({ source }) => index.exchanges.get(source));
    const failing = (this.failing ??= groupBy(
      index.nodesInUse.filter((node) => !this.isWait(node)),
      (node) => this.failuresGoTo(node),
    ));
    const takesFailures = (node?: RoutingNode) => failing.get(node)?.some((from) => from !== queue) === true;
    const isFedByFailures = sources.every(takesFailures) && (sources.length > 0 || takesFailures(queue));

    const sibling = index.queues.get(failingQueueOf(name) ?? "")?.name;
    const isCorroborated = isFedByFailures || (incoming.length > 0 && incoming.every(isForFailures));
    const isNamed = sibling !== undefined || namesFailureQueue(name) || (isCorroborated && hintsAtFailure(name));
    const onward = queue.fallbackName;
    const staysHere = onward === undefined || sources.some((source) => source?.name === onward);
    if (!isNamed && !(isFedByFailures && staysHere)) return undefined;
    return { role: "dead-letter", serves: sibling ?? sources[0]?.name ?? name, isNamed };
  }

  /** An exchange, or a queue that the default exchange leads to. */
  private failuresGoTo(node: RoutingNode): RoutingNode | undefined {
    return node.fallbackName === "" ? this.index.fallsInto(node) : this.index.failureExchangeOf(node);
  }

  private isWait(node: RoutingNode): boolean {
    if (node.kind !== "queue" || node.marker !== undefined) return node.isWait;
    return cached(this.waits, node, () => this.looksLikeWait(node));
  }

  private looksLikeWait(queue: RoutingNode): boolean {
    const { index } = this;
    if (index.ladders.waits.has(queue) || index.queues.has(delayedQueueOf(queue.name) ?? "")) return true;
    const onward = index.fallsInto(queue);
    // With no key of its own, a dead letter goes to whichever queue its publisher named.
    if (onward === undefined) return queue.fallbackName === "" && (hasTtl(queue) || hintsAtWaiting(queue.name));

    const targets = this.targetsOf(onward);
    const leadsTo = (hint: (name: string) => boolean) => targets.length > 0 && targets.every(({ name }) => hint(name));
    if (onward.marker !== undefined || leadsTo(hintsAtFailure)) return false;
    if (hintsAtWaiting(queue.name)) return true;
    if (hintsAtFailure(onward.name) || hintsAtWaiting(onward.name) || leadsTo(hintsAtWaiting)) return false;

    const { value: ttl, policy } = queue.settings.get("message-ttl");
    const isShared = policy !== undefined && targets[0]?.settings.get("message-ttl").policy === policy;
    const rejecting = (this.rejecting ??= new Set(
      [...index.queues.values()]
        .filter((other) => !hasTtl(other) && !hintsAtWaiting(other.name))
        .map((other) => index.fallsInto(other)),
    ));
    if (ttl === undefined || isShared || rejecting.has(onward)) return false;
    return Number(ttl) < LONGEST_LIKELY_DELAY || targets.some(({ fallbackName }) => fallbackName !== undefined);
  }

  /** The work queue, where there is only one, or else the exchange that its messages go on to. */
  private waitsFor(queue: RoutingNode): string {
    const { index } = this;
    const [end] = index.ladders.ends;
    if (index.ladders.waits.has(queue)) return (end ?? queue).name;
    const own = index.queues.get(delayedQueueOf(queue.name) ?? "") ?? index.fallsInto(queue) ?? queue;
    const [only, another] = this.targetsOf(own);
    return (only && !another ? only : own).name;
  }

  private targetsOf(node: RoutingNode): RoutingNode[] {
    if (node.kind === "queue") return [node];
    return cached(this.targets, node, () => {
      const bound = new Set(node.outgoing.flatMap((binding) => this.index.destinationOf(binding) ?? []));
      return [...bound].filter(({ kind }) => kind === "queue");
    });
  }
}

const hasTtl = ({ settings }: RoutingNode) => settings.get("message-ttl").value !== undefined;

function isForFailures({ source, routingKey }: { source: string; routingKey: string }): boolean {
  return isFailureKey(routingKey) || hintsAtFailure(source);
}
