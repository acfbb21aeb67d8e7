// What the queues hold, and what needs a person.

import { setTimeout as sleep } from "node:timers/promises";
import { type BrokerTarget, scopeOf } from "../client/broker-target";
import { BrokerError, type Management } from "../client/management";
import { readDefinitions } from "../client/read";
import { freshSamples, readCounts, readDeliveryHistory } from "../client/statistics";
import { drift } from "../model/change/drift";
import { findLoop, loopTimeOf, requeueDelayOf } from "../model/monitoring/requeue-loop";
import { identityOf, type Scope } from "../model/monitoring/scope";
import {
  driftProblem,
  nodeProblems,
  type NodeStatus,
  type QueueCounts,
  queueProblems,
  queuesIn,
  type StatusProblem,
  type VhostStatus,
  vhostStatus,
} from "../model/monitoring/status";
import { forwardOf } from "../model/rabbitmq/moves";
import type { RoutingNode } from "../model/rabbitmq/routing/vhost";
import type { AwaitingStatistics, OperationOptions } from "./operation";

const DEFAULT_WAIT = 20_000;
const POLL_INTERVAL = 500;

export interface StatusOptions extends OperationOptions<AwaitingStatistics> {
  /** Milliseconds to wait, in each vhost, for statistics that are missing or in doubt. */
  wait?: number;
}

export interface StatusResult {
  vhosts: VhostStatus[];
  /** Null where the user may not read them. */
  nodes: NodeStatus[] | null;
  problems: StatusProblem[];
}

async function readNodes(management: Management): Promise<NodeStatus[] | null> {
  type ReportedNode = { name: string; running?: boolean; mem_alarm?: boolean; disk_free_alarm?: boolean };
  try {
    const nodes = await management.get<ReportedNode[]>(["nodes"], {
      columns: "name,running,mem_alarm,disk_free_alarm",
    });
    return nodes.map(({ name, running = true, mem_alarm = null, disk_free_alarm = null }) => ({
      name,
      running,
      memoryAlarm: mem_alarm,
      diskAlarm: disk_free_alarm,
    }));
  } catch (error) {
    if (error instanceof BrokerError && error.fault === "forbidden") return null;
    throw error;
  }
}

async function settledCounts(
  management: Management,
  scope: Scope,
  { wait = DEFAULT_WAIT, signal, onProgress }: StatusOptions,
): Promise<Map<string, QueueCounts>> {
  const { vhost } = scope.live.definitions;
  const ours = queuesIn(scope).map(([queue]) => queue);
  const deadline = Date.now() + wait;
  let counts = await readCounts(management, vhost);
  const isMissing = ({ name }: RoutingNode) => Object.values(counts.get(name) ?? [null]).includes(null);
  while (ours.some(isMissing) && Date.now() < deadline) {
    onProgress?.({ step: "awaiting-statistics", queues: ours.filter(isMissing).length });
    await sleep(POLL_INTERVAL, undefined, { signal });
    counts = await readCounts(management, vhost);
  }

  // Every retry is a dead letter for a moment, so one sample does not make it stuck.
  const suspects = ours.filter(({ name }) => counts.get(name)?.deadLetters);
  if (suspects.length > 0) onProgress?.({ step: "awaiting-statistics", queues: suspects.length });
  const later = await freshSamples(management, vhost, suspects, deadline - Date.now(), signal);
  for (const queue of suspects) {
    const sample = later.get(identityOf(queue));
    if (sample !== undefined) counts.set(queue.name, sample);
  }
  return counts;
}

async function requeueLoops(
  management: Management,
  scope: Scope,
  counts: Map<string, QueueCounts>,
): Promise<StatusProblem[]> {
  const { vhost } = scope.live.definitions;
  const problems: StatusProblem[] = [];
  for (const [queue, { role }] of queuesIn(scope)) {
    const { ready, unacknowledged, consumers, delayed = 0 } = counts.get(queue.name) ?? {};
    if (role !== "work" || !consumers || !(ready || unacknowledged || delayed)) continue;
    const history = await readDeliveryHistory(management, vhost, queue, loopTimeOf(queue));
    const loop = findLoop(queue, history, (unacknowledged ?? 0) + delayed);
    if (loop)
      problems.push({ kind: "requeue-loop", vhost, name: queue.name, isDelayed: requeueDelayOf(queue) > 0, ...loop });
  }
  return problems;
}

async function renamedIn(management: Management, scope: Scope): Promise<NonNullable<VhostStatus["renamed"]>> {
  const renamed = [];
  for (const [queue] of queuesIn(scope)) {
    const successor = forwardOf(scope.live, queue)?.marker?.serves;
    if (successor === undefined) continue;
    const history = await readDeliveryHistory(management, scope.live.definitions.vhost, queue, 0);
    renamed.push({
      name: queue.name,
      successor,
      arrived: (history[0]?.published ?? 0) - (history.at(-1)?.published ?? 0),
    });
  }
  return renamed;
}

export async function status(target: BrokerTarget, options: StatusOptions = {}): Promise<StatusResult> {
  const { management, declared } = target;
  const vhosts: VhostStatus[] = [];
  const problems: StatusProblem[] = [];
  for (const vhost of target.vhosts) {
    options.signal?.throwIfAborted();
    const stack = declared.get(vhost);
    const live = await readDefinitions(management, vhost);
    const scope = scopeOf(target, { ...live, references: stack?.definitions.references ?? [] });
    if (stack === undefined && declared.size > 0 && scope.stack === undefined) {
      problems.push({ kind: "undeclared", vhost, name: vhost, declared: [...declared.keys()] });
      continue;
    }
    const counts = await settledCounts(management, scope, options);
    const found = vhostStatus(scope, counts);
    const renamed = await renamedIn(management, scope);
    vhosts.push({ ...found, ...(renamed.length > 0 && { renamed }) });
    problems.push(
      ...queueProblems(found, scope.live, counts),
      ...(await requeueLoops(management, scope, counts)),
      ...(stack ? drift(stack, live) : []).map(driftProblem),
    );
  }
  const nodes = await readNodes(management);
  return { vhosts, nodes, problems: [...nodeProblems(nodes), ...problems] };
}
