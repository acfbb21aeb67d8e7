// How many messages are at stake, for a refusal to say.

import type { Depth } from "../model/check/run-facts";
import type { Named } from "../model/check/finding";
import { identityOf } from "../model/monitoring/scope";
import type { RoutingNode } from "../model/rabbitmq/routing/vhost";
import { VhostIndex } from "../model/rabbitmq/routing/vhost";
import { BrokerError, type Management } from "./management";
import { readDefinitions } from "./read";
import { freshSamples, readSizes, SAMPLING_TIME } from "./statistics";

/** By name. Calling a queue empty in error invites going ahead, so for those in `vital` that is worth the wait for new figures. */
export async function countMessages(
  management: Management,
  vhost: string,
  queues: RoutingNode[],
  vital: RoutingNode[],
): Promise<Map<string, number>> {
  const names = queues.map(({ name }) => name);
  const depths = new Map([...(await readSizes(management, vhost, names))].map(([name, size]) => [name, size.messages]));
  const seemEmpty = vital.filter(({ name }) => !depths.get(name));
  const fresh = await freshSamples(management, vhost, seemEmpty, SAMPLING_TIME);
  for (const queue of seemEmpty) {
    const sample = fresh.get(identityOf(queue));
    if (sample) depths.set(queue.name, (sample.ready ?? 0) + (sample.unacknowledged ?? 0));
  }
  return depths;
}

/** Of a queue, or of a vhost's queues, the fullest first. The refusal stands without them, so a failure only leaves them out. */
export async function readDepths(management: Management | undefined, vhost: string, object: Named): Promise<Depth[]> {
  const unknown = object.kind === "queue" ? [{ name: object.name }] : [];
  if (management === undefined || (object.kind !== "queue" && object.kind !== "vhost")) return unknown;
  try {
    const all = [...new VhostIndex(await readDefinitions(management, vhost)).queues.values()];
    const queues = all.filter(({ name }) => object.kind === "vhost" || name === object.name);
    const depths = await countMessages(management, vhost, queues, queues);
    return queues
      .map(({ name }) => ({ name, messages: depths.get(name) }))
      .sort((a, b) => (b.messages ?? 0) - (a.messages ?? 0));
  } catch (error) {
    if (error instanceof BrokerError) return unknown;
    throw error;
  }
}
