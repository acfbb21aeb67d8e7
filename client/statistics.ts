// Queue statistics. They lag by seconds and are absent at first, so "absent" and "old" are kept apart from zero.

import { setTimeout as sleep } from "node:timers/promises";
import type { QueueCounts } from "../model/monitoring/status";
import { BrokerError, type Management } from "./management";

const POLL_INTERVAL = 250;
const PARALLEL_READS = 8;

interface QueueStatistics {
  name: string;
  type?: string;
  state?: string;
  messages_ready?: unknown;
  messages_unacknowledged?: unknown;
  messages_dlx?: unknown;
  consumers?: unknown;
  /** The queue process's work so far, which grows with every sample of a quorum queue. */
  reductions?: number;
}

const COLUMNS = "name,type,state,messages_ready,messages_unacknowledged,messages_dlx,consumers,reductions";

function countsOf(queue: QueueStatistics): QueueCounts {
  // A queue that has lost its majority goes on showing its last figures.
  const running = queue.state === undefined || ["running", "idle", "flow"].includes(queue.state);
  const known = (value: unknown) => (running && typeof value === "number" ? value : null);
  return {
    ready: known(queue.messages_ready),
    unacknowledged: known(queue.messages_unacknowledged),
    deadLetters: queue.type === "quorum" ? known(queue.messages_dlx) : 0,
    consumers: known(queue.consumers),
  };
}

export async function readCounts(management: Management, vhost: string): Promise<Map<string, QueueCounts>> {
  const queues = await management.list<QueueStatistics>(["queues", vhost], { columns: COLUMNS });
  return new Map(queues.map((queue) => [queue.name, countsOf(queue)]));
}

/**
 * Counts of quorum queues that were taken after this call began. A queue that gives none in time is left out.
 * The first new sample may have been on its way already, so this waits for a second.
 */
export async function freshCounts(
  management: Management,
  vhost: string,
  names: string[],
  timeout: number,
  signal?: AbortSignal,
): Promise<Map<string, QueueCounts>> {
  const fresh = new Map<string, QueueCounts>();
  const samples = new Map(names.map((name) => [name, new Set<number>()]));

  // One queue at a time, because the broker caches its answer for a list.
  async function sample([name, seen]: [string, Set<number>]): Promise<void> {
    const queue = await management
      .get<QueueStatistics>(["queues", vhost, name], { columns: COLUMNS })
      .catch((error) => {
        if (!(error instanceof BrokerError && error.fault === "not-found")) throw error;
      });
    if (queue?.reductions !== undefined && seen.add(queue.reductions).size > 2) fresh.set(name, countsOf(queue));
    if (queue === undefined || fresh.has(name)) samples.delete(name);
  }

  const deadline = Date.now() + timeout;
  while (samples.size > 0 && Date.now() < deadline) {
    const due = [...samples];
    while (due.length > 0) await Promise.all(due.splice(0, PARALLEL_READS).map(sample));
    if (samples.size > 0) await sleep(POLL_INTERVAL, undefined, { signal });
  }
  return fresh;
}
