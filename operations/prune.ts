// Deletes the retired wait queues and return exchanges that have drained.

import type { BrokerTarget } from "../client/broker-target";
import { BrokerError } from "../client/management";
import { readDefinitions } from "../client/read";
import { freshCounts } from "../client/statistics";
import { type RetiredObject, retiredObjects, retiredQueues } from "../model/monitoring/retired";
import { VhostIndex } from "../model/rabbitmq/routing/vhost";
import type { AwaitingStatistics, OperationOptions, StopReason } from "./operation";

const DEFAULT_WAIT = 60_000;

export type RetiredInVhost = RetiredObject & { vhost: string };

export type PruneProgress =
  AwaitingStatistics | { step: "found"; retired: RetiredInVhost[] } | { step: "deleted"; object: RetiredInVhost };

export interface PruneOptions extends OperationOptions<PruneProgress> {
  /** Milliseconds to wait for fresh statistics. A queue that has none by then is kept. */
  wait?: number;
  dryRun?: boolean;
  /** Asked if anything has drained. On a yes, those of `drained` that a second look still finds so are deleted. */
  confirm?: (retired: RetiredInVhost[], drained: RetiredInVhost[]) => Promise<boolean>;
}

export interface PruneResult {
  dryRun: boolean;
  retired: RetiredInVhost[];
  deleted: RetiredInVhost[];
  stopped?: StopReason;
}

/** A quorum queue cannot be deleted "if empty", so it must be seen unbound, then empty, then still unbound. */
async function findRetired(
  { management, vhosts, declared }: BrokerTarget,
  options: PruneOptions,
): Promise<RetiredInVhost[]> {
  const { wait = DEFAULT_WAIT, signal, onProgress } = options;
  async function inVhost(vhost: string): Promise<RetiredInVhost[]> {
    const plan = declared.get(vhost);
    const stack = plan && new VhostIndex(plan.definitions);
    const read = async () => new VhostIndex(await readDefinitions(management, vhost));
    const names = retiredQueues(await read(), stack).map(({ name }) => name);
    if (names.length > 0) onProgress?.({ step: "awaiting-statistics", queues: names.length });
    const counts = await freshCounts(management, vhost, names, wait, signal);
    return retiredObjects(await read(), counts, stack).map((object) => ({ vhost, ...object }));
  }
  const retired = await Promise.all(vhosts.map(inVhost));
  signal?.throwIfAborted();
  return retired.flat();
}

const identityOf = ({ vhost, kind, name }: RetiredInVhost) => JSON.stringify([vhost, kind, name]);
const drainedOf = (objects: RetiredInVhost[]) => objects.filter(({ keep }) => keep === undefined);

export async function prune(target: BrokerTarget, options: PruneOptions = {}): Promise<PruneResult> {
  const { dryRun = false, confirm, signal, onProgress } = options;
  const retired = await findRetired(target, options);
  onProgress?.({ step: "found", retired });
  const result: PruneResult = { dryRun, retired, deleted: [] };
  let drained = drainedOf(retired);
  if (dryRun || drained.length === 0) return result;

  if (confirm !== undefined) {
    if (!(await confirm(retired, drained))) return { ...result, stopped: { code: "declined" } };
    // A deployment may have put some back to use while the question was open.
    const agreed = new Set(drained.map(identityOf));
    drained = drainedOf(await findRetired(target, options)).filter((object) => agreed.has(identityOf(object)));
  }

  for (const object of drained) {
    if (signal?.aborted) return { ...result, stopped: { code: "aborted" } };
    await target.management.send("DELETE", [`${object.kind}s`, object.vhost, object.name]).catch((error: unknown) => {
      if (!(error instanceof BrokerError && error.fault === "not-found")) throw error;
    });
    result.deleted.push(object);
    onProgress?.({ step: "deleted", object });
  }
  return result;
}
