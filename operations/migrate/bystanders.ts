// Counts the queues that a pause would empty.

import { setTimeout as sleep } from "node:timers/promises";
import { readClients, readQueueOwners } from "../../client/connections";
import type { Management } from "../../client/management";
import { readDefinitions } from "../../client/read";
import { readTotal } from "../../client/statistics";
import { type FragileQueue, fragileQueues } from "../../model/move/bystanders";
import { VhostIndex } from "../../model/rabbitmq/routing/vhost";
import { inParallel } from "../../model/util/parallel";
import type { Bystander } from "./exposure";

/** A queue whose consumer keeps up is seen empty within this time. */
const DRAINING_TIME = 2000;
const POLL_INTERVAL = 50;

export interface Fragile {
  queues: FragileQueue[];
  /** The connections that own them, or consume from them. */
  keepers: string[];
}

/** `moved` are the queues whose messages are taken to safety first. */
export async function readFragile(
  management: Management,
  vhost: string,
  moved: string[],
  maxPause: number,
): Promise<Fragile> {
  const [definitions, clients, owners] = await Promise.all([
    readDefinitions(management, vhost),
    readClients(management, vhost),
    readQueueOwners(management, vhost),
  ]);
  const consumed = new Set(clients.flatMap(({ queues }) => queues));
  const queues = fragileQueues(new VhostIndex(definitions), consumed, maxPause).filter(
    ({ queue }) => !moved.includes(queue),
  );
  const names = new Set(queues.map(({ queue }) => queue));
  const consumers = clients.filter((client) => client.queues.some((queue) => names.has(queue)));
  return {
    queues,
    keepers: [...consumers.map(({ name }) => name), ...[...names].flatMap((queue) => owners.get(queue) ?? [])],
  };
}

/** Each with 0 if it was empty at some moment, and otherwise with its last count. */
export async function countBystanders(
  management: Management,
  vhost: string,
  queues: FragileQueue[],
): Promise<Bystander[]> {
  const counted = queues.map((queue) => ({ ...queue, messages: NaN }));
  const holding = () => counted.filter(({ messages }) => messages !== 0);
  for (const deadline = Date.now() + DRAINING_TIME; ; await sleep(POLL_INTERVAL)) {
    await inParallel(holding(), async (one) => (one.messages = (await readTotal(management, vhost, one.queue)) ?? 0));
    if (holding().length === 0 || Date.now() > deadline) return counted;
  }
}
