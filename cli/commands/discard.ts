import type { Command } from "commander";
import type { AmqpMessage } from "../../client/amqp/message";
import { SavedFile } from "../../client/saved-file";
import { Causes } from "../../model/held/causes";
import { counted, quote } from "../../model/util/text";
import { confirm, requireTerminal } from "../confirm";
import {
  findHeldQueue,
  type HeldQueue,
  type HeldQueueFlags,
  interruptible,
  sayCauses,
  scan,
  whyStopped,
  withHeldQueueOptions,
} from "../held-queue";
import { count } from "../option-values";
import { printJson } from "../output";
import { figure, say } from "../report";

interface DiscardFlags extends HeldQueueFlags {
  limit?: number;
  save?: string;
  dryRun?: boolean;
  yes?: boolean;
}

export function define(command: Command): void {
  withHeldQueueOptions(command.description("delete the messages that match, and keep the rest"))
    .option("--limit <count>", "delete no more than this many", count)
    .option("--save <file>", "write each message to a new file, as JSON Lines, before it is deleted")
    .option("--dry-run", "show what would be deleted")
    .option("-y, --yes", "delete without asking")
    .action(discard);
}

/** One scan, over the messages that match. Without `remove` it only counts them. */
function pass(
  queue: HeldQueue,
  limit: number,
  admits: (message: AmqpMessage) => boolean,
  remove?: (message: AmqpMessage) => Promise<boolean>,
) {
  return interruptible(async (signal) => {
    const causes = new Causes(queue.router, queue.origins);
    let matched = 0;
    function visit(message: AmqpMessage): false | Promise<boolean> {
      if (matched >= limit || !queue.selects(message) || !admits(message)) return false;
      matched++;
      causes.add(message);
      return remove?.(message) ?? false;
    }
    // Counting reads the whole queue, because only that keeps its order: the limit then picks the same messages again.
    const scanned = await scan(queue, visit, { limit, signal });
    return { ...scanned, matched, causes, stopped: whyStopped(scanned.failure, signal) };
  });
}

async function discard(name: string, options: DiscardFlags): Promise<void> {
  const { dryRun = false, yes, json } = options;
  if (!dryRun && !yes) requireTerminal();
  const queue = await findHeldQueue(name, options);
  let limit = options.limit ?? Infinity;
  // What was shown, by fingerprint, with how many are alike. The queue can change while the question is open.
  const shown = new Map<string, number>();
  function tally(message: AmqpMessage, change: number): boolean {
    const fingerprint = message.fingerprint();
    const count = (shown.get(fingerprint) ?? 0) + change;
    if (count >= 0) shown.set(fingerprint, count);
    return count >= 0;
  }

  function report({ depth, matched, removed, causes, stopped }: Awaited<ReturnType<typeof pass>>, isPreview: boolean) {
    const discarded = isPreview ? matched : removed;
    const left = depth - discarded;
    if (json) {
      return printJson({
        vhost: queue.vhost,
        queue: name,
        dryRun: isPreview,
        discarded,
        left,
        groups: causes.groups.largestFirst(),
        stopped,
      });
    }
    say(
      `${isPreview ? "Would discard" : "Discarded"} ${counted(discarded, "message")} from ${quote(name)}, leaving ${figure(left)}.`,
    );
    if (stopped === undefined) sayCauses(causes);
  }

  if (dryRun || !yes) {
    const preview = await pass(queue, limit, (message) => dryRun || tally(message, 1));
    const isLast = dryRun || preview.matched === 0 || preview.stopped !== undefined;
    if (isLast || !json) report(preview, true);
    if (isLast) return;
    const where = `vhost ${quote(queue.vhost)} at ${queue.management.address}`;
    if (!(await confirm(`Discard ${counted(preview.matched, "message")} in ${where}?`)))
      throw new Error("Nothing was discarded.");
    limit = preview.matched;
  }

  const done = await SavedFile.use(options.save, (file) =>
    pass(
      queue,
      limit,
      (message) => yes || tally(message, -1),
      async (message) => {
        await file?.append(name, message);
        return true;
      },
    ),
  );
  report(done, false);
}
