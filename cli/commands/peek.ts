import { type Command, Option } from "commander";
import type { AmqpMessage } from "../../client/amqp/message";
import { toSaved } from "../../client/amqp/saved-format";
import { SavedFile } from "../../client/saved-file";
import { Causes } from "../../model/held/causes";
import { counted, quote } from "../../model/util/text";
import {
  findHeldQueue,
  type HeldQueueFlags,
  interruptible,
  sayCauses,
  scan,
  whyStopped,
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
    .option("--limit <count>", "look at this many from the head of the queue", count, 1000)
    .addOption(new Option("--all", "look at every message").conflicts("limit"))
    .option("--show <count>", "print this many of the messages", (text) => wholeNumber(text), 3)
    .option("--save <file>", "write the messages to a new file, as JSON Lines")
    .action(peek);
}

function preview(text: string): string {
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text;
}

function sayMessage(message: AmqpMessage, exchange: string): void {
  // The groups already say what the broker's own headers do.
  const headers = Object.entries(message.headers).filter(
    ([name]) => !/^x-((first-|last-)?death|delivery-count|acquired-count)/.test(name),
  );
  say();
  say(`exchange ${quote(exchange)}, key ${quote(message.key)}, ${counted(message.body.length, "byte")}`);
  if (headers.length > 0) say(`  headers ${preview(JSON.stringify(Object.fromEntries(headers)))}`);
  say(`  ${preview(message.body.toString("utf8", 0, 4 * PREVIEW_LENGTH + 4))}`);
}

async function peek(name: string, options: PeekFlags): Promise<void> {
  const queue = await findHeldQueue(name, options);
  const causes = new Causes(queue.router, queue.origins);
  const shown: AmqpMessage[] = [];
  let matched = 0;

  const { depth, visited, stopped } = await SavedFile.use(options.save, (file) =>
    interruptible(async (signal) => {
      async function visit(message: AmqpMessage): Promise<false> {
        if (!queue.selects(message)) return false;
        if (matched++ < options.show) shown.push(message);
        causes.add(message);
        await file?.append(name, message);
        return false;
      }
      const scanned = await scan(queue, visit, { limit: options.all ? undefined : options.limit, signal });
      return { ...scanned, stopped: whyStopped(scanned.failure, signal) };
    }),
  );

  if (options.json) {
    const groups = causes.groups.largestFirst();
    const messages = shown.map((message) => toSaved(name, message));
    const ungrouped = causes.groups.others;
    return printJson({
      vhost: queue.vhost,
      queue: name,
      depth,
      looked: visited,
      matched,
      groups,
      ungrouped,
      messages,
      stopped,
    });
  }
  const part = visited < depth ? ` Looked at the first ${figure(visited)}; --all looks at every one.` : "";
  say(
    `${quote(name)} has ${counted(depth, "message")}.${part}${queue.isFiltered ? ` The filter matches ${figure(matched)}.` : ""}`,
  );
  sayCauses(causes);
  for (const message of shown) sayMessage(message, queue.origins.publishedTo(message));
  if (options.save !== undefined && stopped === undefined)
    say(`Saved ${counted(matched, "message")} to ${quote(options.save)}.`);
}
