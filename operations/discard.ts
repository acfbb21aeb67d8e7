// Deletes the messages that match, and keeps the rest.

import type { AmqpMessage } from "../client/amqp/message";
import type { BrokerTarget } from "../client/broker-target";
import { SavedFile } from "../client/saved-file";
import { type CauseGroup, Causes } from "../model/held/causes";
import type { Grouped } from "../model/held/tally";
import { HeldQueue, type HeldQueueOptions, type HeldQueueResult } from "./held-queue";

export interface DiscardOptions extends HeldQueueOptions {
  limit?: number;
  /** A new file, which has each message before it is deleted. */
  saveTo?: string;
  dryRun?: boolean;
  /** Gets the result of a dry run, if anything matches. On a yes, only the messages which that counted are deleted. */
  confirm?: (preview: DiscardResult) => Promise<boolean>;
}

export interface DiscardResult extends HeldQueueResult {
  /** Nothing was deleted, and the counts are of what would be. */
  dryRun: boolean;
  discarded: number;
  left: number;
  causes: Grouped<CauseGroup>;
}

/** The messages that a preview counted, since the queue can change while the question is open. */
class PreviewedMessages {
  /** By fingerprint, with how many are alike. */
  private readonly counts = new Map<string, number>();

  add(message: AmqpMessage): true {
    const fingerprint = message.fingerprint();
    this.counts.set(fingerprint, (this.counts.get(fingerprint) ?? 0) + 1);
    return true;
  }

  /** False if no message like it is left. */
  take(message: AmqpMessage): boolean {
    const fingerprint = message.fingerprint();
    const count = this.counts.get(fingerprint) ?? 0;
    if (count > 0) this.counts.set(fingerprint, count - 1);
    return count > 0;
  }
}

/** One scan, over the messages that match. Without `remove` it only counts them. */
async function discardOnce(
  queue: HeldQueue,
  limit: number,
  admits: (message: AmqpMessage) => boolean,
  remove?: (message: AmqpMessage) => Promise<boolean>,
): Promise<DiscardResult> {
  const causes = new Causes(queue.router, queue.origins);
  let matched = 0;
  function visit(message: AmqpMessage): false | Promise<boolean> {
    if (matched >= limit || !queue.selects(message) || !admits(message)) return false;
    matched++;
    causes.add(message);
    return remove?.(message) ?? false;
  }
  // Counting reads the whole queue, because only that keeps its order: the limit then picks the same messages again.
  const { depth, removed, stopped } = await queue.scan(visit, { limit });
  const dryRun = remove === undefined;
  const discarded = dryRun ? matched : removed;
  return { ...queue.identity, dryRun, discarded, left: depth - discarded, causes: causes.tally.grouped(), stopped };
}

export async function discard(
  target: BrokerTarget,
  name: string,
  options: DiscardOptions = {},
): Promise<DiscardResult> {
  const { limit = Infinity, dryRun, confirm } = options;
  const queue = await HeldQueue.find(target, name, options);
  const remove = (most: number, admits: (message: AmqpMessage) => boolean) =>
    SavedFile.use(options.saveTo, (file) =>
      discardOnce(queue, most, admits, async (message) => {
        await file?.append(name, message);
        return true;
      }),
    );
  if (dryRun) return discardOnce(queue, limit, () => true);
  if (confirm === undefined) return remove(limit, () => true);

  const previewed = new PreviewedMessages();
  const preview = await discardOnce(queue, limit, (message) => previewed.add(message));
  if (preview.discarded === 0 || preview.stopped !== undefined) return preview;
  if (!(await confirm(preview))) return { ...preview, stopped: { code: "declined" } };
  return remove(preview.discarded, (message) => previewed.take(message));
}
