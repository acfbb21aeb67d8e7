// Deletes what is retired and has drained, and stale routes.

import type { BrokerTarget } from "../client/broker-target";
import type { OperationOptions, StopReason } from "./operation";
import { type RetiredInVhost, type VhostProgress, type VhostPruneOptions, VhostPruner } from "./prune-vhost";

export type { RetiredInVhost };

export type PruneProgress = VhostProgress | { step: "found"; retired: RetiredInVhost[] };

export interface PruneOptions extends Omit<VhostPruneOptions, "onProgress">, OperationOptions<PruneProgress> {
  dryRun?: boolean;
  /** Asked if anything has drained. On a yes, those of `drained` that a second look still finds so are deleted. */
  confirm?: (retired: RetiredInVhost[], drained: RetiredInVhost[]) => Promise<boolean>;
}

export interface PruneResult {
  dryRun: boolean;
  /** With the reasons to keep that came up during the deletions too. */
  retired: RetiredInVhost[];
  deleted: RetiredInVhost[];
  stopped?: StopReason;
}

/** No vhost's work outlives the call, even when another's fails. */
async function inEach(pruners: VhostPruner[], work: (pruner: VhostPruner) => Promise<void>): Promise<void> {
  const failure = (await Promise.allSettled(pruners.map(work))).find((outcome) => outcome.status === "rejected");
  if (failure !== undefined) throw failure.reason;
}

export async function prune(target: BrokerTarget, options: PruneOptions = {}): Promise<PruneResult> {
  const { dryRun = false, confirm, signal, onProgress } = options;
  const pruners = target.vhosts.map((vhost) => new VhostPruner(target, vhost, options));
  const result = (): PruneResult => ({
    dryRun,
    retired: pruners.flatMap(({ retired }) => retired),
    deleted: pruners.flatMap(({ deleted }) => deleted),
  });

  await inEach(pruners, (pruner) => pruner.find());
  signal?.throwIfAborted();
  const { retired } = result();
  onProgress?.({ step: "found", retired });
  const drained = retired.filter(({ keep }) => keep === undefined);
  if (dryRun || drained.length === 0) return result();

  if (confirm !== undefined && !(await confirm(retired, drained)))
    return { ...result(), stopped: { code: "declined" } };
  try {
    await inEach(pruners, async (pruner) => {
      // Time has passed while the question was open, or while another vhost was watched.
      if (confirm !== undefined || pruners.length > 1) await pruner.look();
      await pruner.delete();
    });
  } catch (error) {
    if (!signal?.aborted) throw error;
    return { ...result(), stopped: { code: "aborted" } };
  }
  return result();
}
