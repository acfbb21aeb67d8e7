import { type Command, InvalidArgumentError, Option } from "commander";
import { AmqpConnection } from "../../client/amqp/connection";
import type { AmqpMessage } from "../../client/amqp/message";
import { Publisher } from "../../client/amqp/publisher";
import { Mover } from "../../operations/mover";
import { scanSaved } from "../../client/saved-file";
import { Destinations, type Redirection, type ReplayingUser } from "../../model/held/destinations";
import { describeObject } from "../../model/rabbitmq/routing/vhost";
import { counted, quote } from "../../model/util/text";
import {
  findHeldQueue,
  type HeldQueue,
  type HeldQueueFlags,
  interruptible,
  scan,
  whyStopped,
  withHeldQueueOptions,
} from "../held-queue";
import { count } from "../option-values";
import { printJson, PROBLEM_FOUND } from "../output";
import { figure, say, sayGroups } from "../report";

/** With a rate, no message is taken more than this many seconds before its turn. */
const SECONDS_AHEAD = 2;

interface ReplayFlags extends HeldQueueFlags, Redirection {
  limit?: number;
  rate?: number;
  dryRun?: boolean;
}

function routingKey(text: string): string {
  if (Buffer.byteLength(text) <= 255) return text;
  throw new InvalidArgumentError("A routing key has at most 255 bytes.");
}

function rate(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text) && Number(text) >= 0.01) return Number(text);
  throw new InvalidArgumentError("Write a number of messages a second, 0.01 or more.");
}

export function define(command: Command): void {
  withHeldQueueOptions(command.description("send each held message where it belongs, with a fresh set of attempts"))
    .option("--limit <count>", "move no more than this many", count)
    .option("--rate <per second>", "move no faster than this", rate)
    .addOption(new Option("--to-exchange <name>", "send them to this exchange instead").conflicts("toQueue"))
    .option("--to-queue <name>", "send them to this queue alone instead")
    .option("--to-key <key>", "give them this routing key", routingKey)
    .option("--allow-drop-head", "send to a queue that drops its oldest messages when it is full")
    .option("--from <file>", "send the messages that peek or discard saved from this queue, and leave the queue alone")
    .option("--dry-run", "show what would be moved")
    .action(replay);
}

async function readSender({ management }: HeldQueue): Promise<ReplayingUser> {
  const { name, tags } = await management.get<{ name: string; tags: string[] | string }>(["whoami"]);
  return { name, isImpersonator: String(tags).split(",").includes("impersonator") };
}

async function move(
  queue: HeldQueue,
  destinations: Destinations,
  publisher: Publisher | undefined,
  options: ReplayFlags,
) {
  const { limit, rate = Infinity, from } = options;
  return interruptible(async (interrupted) => {
    const signal = publisher ? AbortSignal.any([interrupted, publisher.stopped]) : interrupted;
    const mover = new Mover(destinations, publisher, signal, rate);
    const visit = (message: AmqpMessage) => queue.selects(message) && mover.move(message);
    const bounds = { limit, ahead: Math.ceil(rate * SECONDS_AHEAD), signal };
    const { depth, chosen, removed, failure } = await (from === undefined
      ? scan(queue, visit, bounds)
      : scanSaved(from, queue.name, visit, bounds));
    const moved = publisher === undefined ? chosen : removed;
    return { moved, left: depth - moved, mover, stopped: whyStopped(failure, signal) };
  });
}

async function replay(name: string, options: ReplayFlags): Promise<void> {
  const { dryRun = false, from } = options;
  const queue = await findHeldQueue(name, options, from === undefined);
  const destinations = new Destinations(queue.router, queue.origins, options, await readSender(queue));
  const { moved, left, mover, stopped } = dryRun
    ? await move(queue, destinations, undefined, { ...options, rate: undefined })
    : await AmqpConnection.use(queue.amqp, async (connection) =>
        move(queue, destinations, await Publisher.open(connection), options),
      );

  const [sent, stayed] = [mover.sent.largestFirst(), mover.stayed.largestFirst()];
  if (stayed.length > 0) process.exitCode = PROBLEM_FOUND;
  if (options.json) return printJson({ vhost: queue.vhost, queue: name, dryRun, moved, left, sent, stayed, stopped });

  say(
    `${dryRun ? "Would move" : "Moved"} ${counted(moved, "message")} from ${quote(from ?? name)}, leaving ${figure(left)}.`,
  );
  if (queue.isFiltered && moved === 0 && stayed.length === 0 && stopped === undefined)
    say("No message matches the filter.");
  sayGroups(sent, mover.sent.others, ({ exchange, queues }) => {
    const through = describeObject({ kind: "exchange", name: exchange });
    return queues.length > 0 ? `to ${queues.map(quote).join(", ")} through ${through}` : `to ${through}`;
  });
  sayGroups(stayed, mover.stayed.others, ({ reason }) => `not moved: ${reason}.`);
}
