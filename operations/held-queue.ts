// What peek, replay and discard share: a queue in its vhost, the filter, and one scan.

import { AmqpConnection, type AmqpTarget } from "../client/amqp/connection";
import type { AmqpMessage } from "../client/amqp/message";
import { type MessageVisitor, type ScanOptions, scanQueue, type ScanResult } from "../client/amqp/scan-queue";
import { type BrokerTarget, findAmqp } from "../client/broker-target";
import { FileError } from "../client/files";
import { BrokerError } from "../client/management";
import { readDefinitions } from "../client/read";
import { scanSaved } from "../client/saved-file";
import { deliveryCost } from "../model/held/delivery-cost";
import { isEmptyFilter, matches, type MessageFilter } from "../model/held/held-message";
import { Origins } from "../model/held/origins";
import type { ObjectKind } from "../model/rabbitmq/definitions";
import { Router } from "../model/rabbitmq/routing/router";
import { type RoutingNode, VhostIndex } from "../model/rabbitmq/routing/vhost";
import { nearest } from "../model/util/text";
import { type OperationOptions, OperationRefusal, type StopReason } from "./operation";

export interface ScanProgress {
  done: number;
  total: number;
}

export interface HeldQueueOptions extends OperationOptions<ScanProgress> {
  filter?: MessageFilter;
  /** Read a queue in which a delivery costs a message an attempt. */
  allowCostlyRead?: boolean;
  /** An `amqp://` or `amqps://` URL, in place of the address that the management API implies. */
  amqp?: string;
}

export interface HeldQueueResult {
  vhost: string;
  queue: string;
  stopped?: StopReason;
}

export type HeldQueueScan = Omit<ScanResult, "failure"> & { stopped?: StopReason };

export function requireObject(index: VhostIndex, kind: ObjectKind, name: string): RoutingNode {
  const found = index.find({ kind, name });
  if (found !== undefined) return found;
  const names = [...(kind === "queue" ? index.queues : index.exchanges).keys()];
  throw new OperationRefusal({ code: "not-found", kind, name, nearest: nearest(name, names) });
}

function requireReadable(queue: RoutingNode, allowCostlyRead = false): void {
  if (queue.type === "stream") throw new OperationRefusal({ code: "stream", queue: queue.name });
  if (queue.properties.autoDelete) throw new OperationRefusal({ code: "auto-delete", queue: queue.name });
  const cost = deliveryCost(queue);
  if (cost !== undefined && !allowCostlyRead)
    throw new OperationRefusal({ code: "costly-read", queue: queue.name, cost });
}

function stopAt(failure: Error): StopReason {
  if (failure instanceof FileError) return { code: "save-failed", detail: failure.message };
  const isLost = failure instanceof BrokerError && failure.fault === "unreachable";
  return { code: isLost ? "connection-lost" : "read-failed", detail: failure.message };
}

export class HeldQueue {
  readonly origins: Origins;

  private constructor(
    readonly name: string,
    readonly amqp: AmqpTarget,
    readonly router: Router,
    private readonly options: HeldQueueOptions,
    private readonly file?: string,
  ) {
    this.origins = new Origins(router, name);
  }

  /** With a `file`, the messages are those that were saved there, and the queue itself is not read. */
  static async find(target: BrokerTarget, name: string, options: HeldQueueOptions, file?: string): Promise<HeldQueue> {
    const { management } = target;
    const vhost = vhostOf(target, name);
    const live = await readDefinitions(management, vhost);
    const present = new Set(live.queues.map((queue) => queue.name));
    const stated = target.declared.get(vhost)?.definitions.references ?? [];
    const references = stated.filter(({ kind, name, role }) => kind === "queue" && role && present.has(name));
    const router = new Router({ ...live, references });
    for (const part of file === undefined ? router.index.partsOf(name) : [])
      requireReadable(requireObject(router.index, "queue", part), options.allowCostlyRead);
    const amqp = await findAmqp(management, vhost, options.amqp);
    options.signal?.throwIfAborted();
    return new HeldQueue(name, amqp, router, options, file);
  }

  get identity(): HeldQueueResult {
    return { vhost: this.amqp.vhost, queue: this.name };
  }

  /** A `signal` here replaces the operation's. */
  async scan(visit: MessageVisitor, bounds: Omit<ScanOptions, "onVisit"> = {}): Promise<HeldQueueScan> {
    const { filter = {}, onProgress } = this.options;
    const { limit = Infinity, signal = this.options.signal } = bounds;
    const most = isEmptyFilter(filter) ? limit : Infinity;
    const options: ScanOptions = {
      ...bounds,
      signal,
      isClassic: this.router.index.queues.get(this.name)?.type === "classic",
      // Messages that stay do not count toward the limit, so a scan can pass it.
      onVisit: (done, depth) => onProgress?.({ done, total: Math.max(done, Math.min(depth, most)) }),
    };
    const { failure, ...counts } = await (this.file === undefined
      ? AmqpConnection.use(this.amqp, (connection) => scanQueue(connection, this.origins.parts, visit, options))
      : scanSaved(this.file, this.name, visit, options));
    return { ...counts, stopped: failure ? stopAt(failure) : signal?.aborted ? { code: "aborted" } : undefined };
  }

  selects(message: AmqpMessage): boolean {
    return matches(message, this.options.filter ?? {}, () => this.origins.publishedTo(message));
  }
}

export function vhostOf({ vhosts, declared }: BrokerTarget, queue: string): string {
  const having = vhosts.filter((vhost) => {
    const plan = declared.get(vhost);
    return plan && new VhostIndex(plan.definitions).queues.has(queue);
  });
  const candidates = having.length > 0 ? having : vhosts;
  const [only, another] = candidates;
  if (only !== undefined && another === undefined) return only;
  throw new OperationRefusal({ code: "several-vhosts", queue, vhosts: candidates });
}
