import { type Command, InvalidArgumentError, Option } from "commander";
import { findBroker } from "../../client/broker-target";
import { isEmptyFilter } from "../../model/held/held-message";
import { counted, quote } from "../../model/util/text";
import { replay } from "../../operations/replay";
import { filterOf, type HeldQueueFlags, runOnQueue, stopAsJson, withHeldQueueOptions } from "../held-queue";
import { count } from "../option-values";
import { printJson, PROBLEM_FOUND } from "../output";
import { figure, say, sayGroups } from "../report";
import { describeExchange, describeStay, listQueues } from "../wording/held";

interface ReplayFlags extends HeldQueueFlags {
  limit?: number;
  rate?: number;
  toExchange?: string;
  toQueue?: string;
  toKey?: string;
  allowDropHead?: boolean;
  from?: string;
  dryRun?: boolean;
}

function routingKey(text: string): string {
  if (Buffer.byteLength(text) <= 255) return text;
  throw new InvalidArgumentError("A routing key has at most 255 bytes.");
}

function perSecond(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text) && Number(text) >= 0.01) return Number(text);
  throw new InvalidArgumentError("Write a number of messages a second, 0.01 or more.");
}

export function define(command: Command): void {
  withHeldQueueOptions(command.description("send each held message where it belongs, with a fresh set of attempts"))
    .option("--limit <count>", "move no more than this many", count)
    .option("--rate <per second>", "move no faster than this", perSecond)
    .addOption(new Option("--to-exchange <name>", "send them to this exchange instead").conflicts("toQueue"))
    .option("--to-queue <name>", "send them to this queue alone instead")
    .option("--to-key <key>", "give them this routing key", routingKey)
    .option("--allow-drop-head", "send to a queue that drops its oldest messages when it is full")
    .option("--from <file>", "send the messages that peek or discard saved from this queue, and leave the queue alone")
    .option("--dry-run", "show what would be moved")
    .action(run);
}

async function run(name: string, flags: ReplayFlags): Promise<void> {
  const target = findBroker(flags);
  const { limit, rate, toExchange, toQueue, toKey, allowDropHead, from, dryRun } = flags;
  const own = { limit, rate, toExchange, toQueue, toKey, allowDropHead, fromFile: from, dryRun };
  const { sent, stayed, stopped, ...counts } = await runOnQueue(flags, (shared) =>
    replay(target, name, { ...shared, ...own }),
  );

  if (stayed.groups.length > 0) process.exitCode = PROBLEM_FOUND;
  if (flags.json) {
    return printJson({
      ...counts,
      sent: sent.groups,
      stayed: stayed.groups.map(({ count, reason }) => ({
        count,
        reason: describeStay(reason),
        reasonCode: reason.code,
      })),
      ...stopAsJson(stopped),
    });
  }

  const { moved, left } = counts;
  say(
    `${dryRun ? "Would move" : "Moved"} ${counted(moved, "message")} from ${quote(from ?? name)}, leaving ${figure(left)}.`,
  );
  const foundNothing = moved === 0 && stayed.groups.length === 0 && stopped === undefined;
  if (foundNothing && !isEmptyFilter(filterOf(flags))) say("No message matches the filter.");
  sayGroups(sent, ({ exchange, queues }) => {
    const through = describeExchange(exchange);
    return queues.length > 0 ? `to ${listQueues(queues)} through ${through}` : `to ${through}`;
  });
  sayGroups(stayed, ({ reason }) => `not moved: ${describeStay(reason)}.`);
}
