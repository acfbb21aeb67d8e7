// Queue statistics. They lag by seconds and are absent at first, so "absent" and "old" are kept apart from zero.

import { setTimeout as sleep } from "node:timers/promises";
import type { Sample } from "../model/monitoring/keep";
import type { DeliveryTotals } from "../model/monitoring/requeue-loop";
import type { Activity } from "../model/monitoring/settling";
import { type Outage, type QueueCounts, sum } from "../model/monitoring/status";
import { identityOf } from "../model/rabbitmq/identity";
import type { RoutingNode } from "../model/rabbitmq/routing/vhost";
import { inParallel } from "../model/util/parallel";
import { type Management, type Query, unless } from "./management";

/** For two of a quorum queue's samples, which are 5 s apart. */
export const SAMPLING_TIME = 20_000;
const POLL_INTERVAL = 250;
const FIRST_FIGURES_WAIT = 10_000;

interface Statistics {
  name: string;
  type?: string;
  state?: string;
  /** The nodes of a replicated queue, and those of them that are running. */
  members?: string[];
  online?: string[];
  messages?: unknown;
  message_bytes?: unknown;
  messages_ready?: unknown;
  /** Of a quorum queue from 4.3, and of the plugin's exchange. */
  messages_delayed?: unknown;
  messages_unacknowledged?: unknown;
  messages_dlx?: unknown;
  consumers?: unknown;
  /** The queue process's work so far, which grows with every sample of a quorum queue. */
  reductions?: number;
  message_stats?: Record<string, unknown>;
}

const COLUMNS =
  "name,type,state,members,online,messages_ready,messages_unacknowledged,messages_dlx,messages_delayed,consumers,reductions";
const SAMPLE_COLUMNS = `${COLUMNS},messages,message_stats`;
const TOTALS = { disable_stats: true, enable_queue_totals: true };
const TRAFFIC_COUNTERS = ["publish", "publish_in", "deliver_get", "get_empty"];

/** A queue is also "down" for the moment in which a majority elects its leader, which is worth waiting for. */
function outageOf({ state = "", members = [], online = [] }: Statistics): Outage | undefined {
  if (!["minority", "down", "stopped", "crashed"].includes(state) || 2 * online.length > members.length)
    return undefined;
  return members.length > 1
    ? { code: "no-majority", members: members.length, offline: members.filter((node) => !online.includes(node)) }
    : { code: "queue-down" };
}

function countsOf(queue: Statistics): QueueCounts {
  // A queue that has lost its majority goes on showing its last figures.
  const running = queue.state === undefined || ["running", "idle", "flow"].includes(queue.state);
  const known = (value: unknown) => (running && typeof value === "number" ? value : null);
  const outage = outageOf(queue);
  return {
    ready: known(queue.messages_ready),
    unacknowledged: known(queue.messages_unacknowledged),
    deadLetters: queue.type === "quorum" ? known(queue.messages_dlx) : 0,
    consumers: known(queue.consumers),
    ...(Boolean(queue.messages_delayed) && { delayed: Number(queue.messages_delayed) }),
    ...(outage && { outage }),
  };
}

export async function readCounts(management: Management, vhost: string): Promise<Map<string, QueueCounts>> {
  const queues = await management.list<Statistics>(["queues", vhost], { columns: COLUMNS });
  return new Map(queues.map((queue) => [queue.name, countsOf(queue)]));
}

type Sampled = Pick<RoutingNode, "kind" | "name" | "type" | "isDelayed">;

const asCount = (value: unknown) => (typeof value === "number" ? value : null);

function totalOf({ message_stats }: Statistics, counters: string[]): number {
  return counters.reduce((total, key) => total + (asCount(message_stats?.[key]) ?? 0), 0);
}

function sampleOf(node: Sampled, figures: Statistics): Sample {
  const traffic = totalOf(figures, TRAFFIC_COUNTERS);
  if (node.kind === "exchange") {
    const ready = node.isDelayed ? asCount(figures.messages_delayed) : 0;
    return { ready, unacknowledged: 0, deadLetters: 0, consumers: 0, traffic };
  }
  const counts = { ...countsOf(figures), delayed: 0 };
  if (counts.ready === null) return { ...counts, traffic };
  // Only the total has the messages that the queue delays, and one that became a dead letter between two reports.
  const rest = (asCount(figures.messages) ?? 0) - (counts.unacknowledged ?? 0) - (counts.deadLetters ?? 0);
  return { ...counts, ready: Math.max(counts.ready, rest), traffic };
}

function activityOf(node: Sampled, figures: Statistics): Activity {
  const sample = sampleOf(node, figures);
  const { ready, unacknowledged, deadLetters } = sample;
  return {
    counts: node.kind === "queue" ? countsOf(figures) : sample,
    messages: sum([ready, unacknowledged, deadLetters]),
    traffic: sample.traffic,
    failures: totalOf(figures, ["deliver", "get"]) - totalOf(figures, ["ack"]),
  };
}

function readFigures(management: Management, vhost: string, { kind, name }: Sampled, query: Query) {
  return management.get<Statistics>([`${kind}s`, vhost, name], query).catch(unless("not-found"));
}

/** The broker's latest figures. It counts a delayed exchange's messages when it is asked. */
export async function readSample(management: Management, vhost: string, node: Sampled): Promise<Sample | undefined> {
  const figures = await readFigures(management, vhost, node, { columns: SAMPLE_COLUMNS });
  return figures && sampleOf(node, figures);
}

/**
 * Figures that were taken after this call began. An object that gives none in time is left out.
 * A quorum queue's first new sample may have been on its way already, so this waits for a second.
 */
async function freshFigures(
  management: Management,
  vhost: string,
  nodes: Sampled[],
  timeout: number,
  signal?: AbortSignal,
): Promise<Map<Sampled, Statistics>> {
  const fresh = new Map<Sampled, Statistics>();
  const awaited = new Map(nodes.map((node) => [node, new Set<number>()]));

  // One object at a time, because the broker caches its answer for a list.
  async function sample([node, seen]: [Sampled, Set<number>]): Promise<void> {
    const read = (query: Query) => readFigures(management, vhost, node, query);
    let figures = await read({ columns: SAMPLE_COLUMNS });
    let isFresh =
      node.kind === "exchange" || (figures?.reductions !== undefined && seen.add(figures.reductions).size > 2);
    // Nothing newer will come from a queue that is out of service, and its figures read as unknown.
    if (figures && outageOf(figures)) isFresh = true;
    // An idle classic queue reports nothing new, but can be asked.
    else if (node.type === "classic" && figures?.consumers !== undefined) {
      const totals = await read(TOTALS);
      [figures, isFresh] = [totals && { ...figures, ...totals }, true];
    }
    if (figures !== undefined && isFresh) fresh.set(node, figures);
    if (figures === undefined || isFresh) awaited.delete(node);
  }

  const deadline = Date.now() + timeout;
  while (awaited.size > 0 && Date.now() < deadline) {
    await inParallel([...awaited], sample);
    if (awaited.size > 0) await sleep(POLL_INTERVAL, undefined, { signal });
  }
  return fresh;
}

function freshAs<View>(view: (node: Sampled, figures: Statistics) => View) {
  return async (...request: Parameters<typeof freshFigures>): Promise<Map<string, View>> =>
    new Map([...(await freshFigures(...request))].map(([node, figures]) => [identityOf(node), view(node, figures)]));
}

/** By identity. */
export const freshSamples = freshAs(sampleOf);
export const freshActivity = freshAs(activityOf);

/** As `freshActivity`, but by the broker's latest figures. */
export async function readActivity(
  management: Management,
  vhost: string,
  nodes: Sampled[],
): Promise<Map<string, Activity>> {
  const queues = await management.list<Statistics>(["queues", vhost], { columns: SAMPLE_COLUMNS });
  const listed = new Map(queues.map((queue) => [queue.name, queue]));
  const activity = new Map<string, Activity>();
  for (const node of nodes) {
    const figures =
      node.kind === "queue"
        ? listed.get(node.name)
        : await readFigures(management, vhost, node, { columns: SAMPLE_COLUMNS });
    if (figures) activity.set(identityOf(node), activityOf(node, figures));
  }
  return activity;
}

type Series = { samples?: { sample: number; timestamp: number }[] } | undefined;

/** Newest first, for `span` milliseconds or as long as the broker keeps them. */
export async function readDeliveryHistory(
  management: Management,
  vhost: string,
  queue: Sampled,
  span: number,
): Promise<(DeliveryTotals & { published: number })[]> {
  // By default it keeps a sample for every 5 s of ten minutes, and for every minute of an hour.
  const [msg_rates_age, msg_rates_incr] = span > 600_000 ? [3600, 60] : [600, 5];
  const figures = await readFigures(management, vhost, queue, {
    columns: "message_stats",
    msg_rates_age,
    msg_rates_incr,
  });
  const [redelivered = [], acknowledged = [], published = []] = ["redeliver", "ack", "publish"].map(
    (counter) => (figures?.message_stats?.[`${counter}_details`] as Series)?.samples,
  );
  return (redelivered.length > 0 ? redelivered : published).map(({ timestamp }, at) => ({
    at: timestamp,
    redelivered: redelivered[at]?.sample ?? 0,
    acknowledged: acknowledged[at]?.sample ?? 0,
    published: published[at]?.sample ?? 0,
  }));
}

export interface Size {
  messages: number;
  bytes: number;
  deadLetters: number;
}

/** By the broker's latest figures. A queue that has none in time is left out. */
export async function readSizes(management: Management, vhost: string, names: string[]): Promise<Map<string, Size>> {
  const wanted = new Set(names);
  for (const deadline = Date.now() + FIRST_FIGURES_WAIT; ; await sleep(POLL_INTERVAL)) {
    const queues =
      wanted.size === 0
        ? []
        : await management.list<Statistics>(["queues", vhost], { columns: `${COLUMNS},message_bytes` });
    const sizes = queues.flatMap((queue) => {
      const { ready, unacknowledged, deadLetters, delayed = 0 } = countsOf(queue);
      if (!wanted.has(queue.name) || ready === null || unacknowledged === null) return [];
      const size = {
        messages: ready + unacknowledged + delayed,
        bytes: asCount(queue.message_bytes) ?? 0,
        deadLetters: deadLetters ?? 0,
      };
      return [[queue.name, size] as const];
    });
    if (sizes.length === wanted.size || Date.now() > deadline) return new Map(sizes);
  }
}

/** A classic queue can be asked for its ready messages, with no right to it. */
export async function readReady(management: Management, vhost: string, queue: Sampled): Promise<number | undefined> {
  return asCount((await readFigures(management, vhost, queue, TOTALS))?.messages_ready) ?? undefined;
}

/** With those that consumers hold. It is live for a classic queue, and up to 5 s old for a quorum queue. */
export async function readTotal(management: Management, vhost: string, name: string): Promise<number | undefined> {
  const queue = await management.get<Statistics>(["queues", vhost, name], TOTALS).catch(unless("not-found"));
  return asCount(queue?.messages) ?? undefined;
}
