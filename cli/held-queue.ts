// What peek, replay and discard share: the queue, the filter, and a scan with progress that can be interrupted.

import { SingleBar } from "cli-progress";
import { type Command, InvalidArgumentError } from "commander";
import { type AmqpTarget, AmqpConnection } from "../client/amqp/connection";
import type { AmqpMessage } from "../client/amqp/message";
import { type ScanOptions, scanQueue, type ScanResult, type MessageVisitor } from "../client/amqp/scan-queue";
import { findAmqp, vhostOf } from "../client/broker-target";
import type { Management } from "../client/management";
import { readDefinitions } from "../client/read";
import type { Causes } from "../model/held/causes";
import { deliveryCost } from "../model/held/delivery-cost";
import { missing } from "../model/held/destinations";
import { type MessageFilter, isEmptyFilter, matches } from "../model/held/held-message";
import { Origins } from "../model/held/origins";
import { Router } from "../model/rabbitmq/routing/router";
import { quote } from "../model/util/text";
import { type ConnectOptions, findBroker, withAmqpOptions } from "./connect";
import { PROBLEM_FOUND } from "./output";
import { sayGroups, warn } from "./report";

export interface HeldQueueFlags extends ConnectOptions {
  exchange?: string;
  key?: string;
  header?: MessageFilter["headers"];
  force?: boolean;
}

function onlyOnce(text: string, earlier: string | undefined): string {
  if (earlier === undefined) return text;
  throw new InvalidArgumentError("A message has only one, so run the command once for each.");
}

function addHeader(text: string, earlier: MessageFilter["headers"] = []): MessageFilter["headers"] {
  const at = text.indexOf("=");
  return [...earlier, at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)]];
}

export function withHeldQueueOptions(command: Command): Command {
  return withAmqpOptions(command.argument("<queue>"))
    .option("--exchange <name>", "only messages that were published to this exchange", onlyOnce)
    .option("--key <key>", "only messages with exactly this routing key", onlyOnce)
    .option("--header <name[=value]>", "only messages with this header; repeat it to ask for several", addHeader)
    .option("--force", "go on where looking costs a message an attempt");
}

export interface HeldQueue {
  name: string;
  vhost: string;
  management: Management;
  amqp: AmqpTarget;
  router: Router;
  origins: Origins;
  isFiltered: boolean;
  selects(message: AmqpMessage): boolean;
}

/** `looks` is false if the queue is only named, and not read. */
export async function findHeldQueue(name: string, options: HeldQueueFlags, looks = true): Promise<HeldQueue> {
  const broker = findBroker(options);
  const { management } = broker;
  const vhost = vhostOf(broker, name);
  const router = new Router(await readDefinitions(management, vhost));
  const origins = new Origins(router.index, name);

  if (looks) {
    const queue = router.index.queues.get(name);
    if (queue === undefined) throw new Error(missing("queue", name, [...router.index.queues.keys()]));
    if (queue.type === "stream") throw new Error(`${quote(name)} is a stream. Read it with a stream consumer.`);
    const cost = deliveryCost(queue);
    if (cost !== undefined && !options.force) throw new Error(`${cost} Add --force to go on.`);
  }

  const filter = { exchange: options.exchange, key: options.key, headers: options.header ?? [] };
  return {
    name,
    vhost,
    management,
    amqp: await findAmqp(management, vhost, options.amqp),
    router,
    origins,
    isFiltered: !isEmptyFilter(filter),
    selects: (message) => matches(message, filter, () => origins.publishedTo(message)),
  };
}

/** The first Ctrl-C lets what is in flight settle, so that it leaves no duplicates. A second ends the process. */
export async function interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const release = () => process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  function interrupt(): void {
    release();
    controller.abort(new Error("Interrupted."));
  }
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  return work(controller.signal).finally(release);
}

export async function scan(queue: HeldQueue, visit: MessageVisitor, options: ScanOptions): Promise<ScanResult> {
  // It draws only on a terminal.
  const bar = new SingleBar({
    format: "{bar} {value}/{total}, {eta_formatted} left",
    clearOnComplete: true,
    linewrap: true,
  });
  let visited = 0;
  const timer = setInterval(() => bar.update(visited), 100);
  const counting: MessageVisitor = (message) => {
    visited++;
    return visit(message);
  };
  const onDepth = (depth: number) => bar.start(queue.isFiltered ? depth : Math.min(depth, options.limit ?? depth), 0);
  try {
    return await AmqpConnection.use(queue.amqp, (connection) =>
      scanQueue(connection, queue.name, counting, { ...options, onDepth }),
    );
  } finally {
    clearInterval(timer);
    bar.stop();
  }
}

export function sayCauses({ groups }: Causes): void {
  const named = (text: string) => text || '""';
  sayGroups(
    groups.largestFirst(),
    groups.others,
    ({ exchange, key, cause }) => `${named(exchange)} / ${named(key)}: ${cause}`,
  );
}

/** Why a command ended early, if it did. */
export function whyStopped(failure: Error | undefined, signal: AbortSignal): string | undefined {
  const reason = (failure ?? (signal.reason as Error | undefined))?.message;
  if (reason !== undefined) {
    warn(`Stopped. ${reason}`);
    process.exitCode = PROBLEM_FOUND;
  }
  return reason;
}
