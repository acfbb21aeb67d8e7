import { type Command, Option } from "commander";
import { toSaved } from "../../client/amqp/saved-format";
import { findBroker } from "../../client/broker-target";
import { isEmptyFilter } from "../../model/held/held-message";
import { counted, quote } from "../../model/util/text";
import { peek, PEEK_DEFAULTS, type PeekSample } from "../../operations/peek";
import {
  causesAsJson,
  filterOf,
  type HeldQueueFlags,
  runOnQueue,
  sayCauses,
  stopAsJson,
  withHeldQueueOptions,
} from "../held-queue";
import { count, wholeNumber } from "../option-values";
import { printJson } from "../output";
import { figure, say } from "../report";

const PREVIEW_LENGTH = 300;

interface PeekFlags extends HeldQueueFlags {
  limit: number;
  all?: boolean;
  show: number;
  save?: string;
}

export function define(command: Command): void {
  withHeldQueueOptions(command.description("show a queue's messages by origin and cause, and leave them there"))
    .option("--limit <count>", "look at this many from the head of the queue", count, PEEK_DEFAULTS.limit)
    .addOption(new Option("--all", "look at every message").conflicts("limit"))
    .option("--show <count>", "print this many of the messages", (text) => wholeNumber(text), PEEK_DEFAULTS.samples)
    .option("--save <file>", "write the messages to a new file, as JSON Lines")
    .action(run);
}

function preview(text: string): string {
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text;
}

function saySample({ message, publishedTo }: PeekSample): void {
  // The groups already say what the broker's own headers do.
  const headers = Object.entries(message.headers).filter(
    ([name]) => !/^x-((first-|last-)?death|delivery-count|acquired-count)/.test(name),
  );
  say();
  say(`exchange ${quote(publishedTo)}, key ${quote(message.key)}, ${counted(message.body.length, "byte")}`);
  if (headers.length > 0) say(`  headers ${preview(JSON.stringify(Object.fromEntries(headers)))}`);
  say(`  ${preview(message.body.toString("utf8", 0, 4 * PREVIEW_LENGTH + 4))}`);
}

async function run(name: string, flags: PeekFlags): Promise<void> {
  const target = findBroker(flags);
  const own = { limit: flags.all ? Infinity : flags.limit, samples: flags.show, saveTo: flags.save };
  const { causes, samples, stopped, ...counts } = await runOnQueue(flags, (shared) =>
    peek(target, name, { ...shared, ...own }),
  );
  if (flags.json) {
    return printJson({
      ...counts,
      groups: causesAsJson(causes),
      ungrouped: causes.ungrouped,
      messages: samples.map(({ message }) => toSaved(name, message)),
      ...stopAsJson(stopped),
    });
  }

  const { depth, looked, matched } = counts;
  const part = looked < depth ? ` Looked at the first ${figure(looked)}; --all looks at every one.` : "";
  const matching = isEmptyFilter(filterOf(flags)) ? "" : ` The filter matches ${figure(matched)}.`;
  say(`${quote(name)} has ${counted(depth, "message")}.${part}${matching}`);
  sayCauses(causes);
  samples.forEach(saySample);
  if (flags.save !== undefined && stopped === undefined)
    say(`Saved ${counted(matched, "message")} to ${quote(flags.save)}.`);
}
