// What a vhost's queues hold, and which of that needs a person.

import type { Finding, RuleId } from "../check";
import type { Definitions } from "../rabbitmq/definitions";
import { type Role, traitsOf } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import { append } from "../util/collections";

/** Null where the broker gave no figure. */
export type ReportedCount = number | null;

export interface QueueCounts {
  ready: ReportedCount;
  unacknowledged: ReportedCount;
  /** Dead letters that no queue has accepted yet. */
  deadLetters: ReportedCount;
  consumers: ReportedCount;
}

/** `name` is a queue, a node, or whatever else the problem is about. */
export type StatusProblem = { name: string } & (
  | { kind: "held" | "stuck" | "no-consumer"; vhost: string; count: number }
  | { kind: "empty"; vhost: string }
  | { kind: "unknown"; code: "no-figures"; vhost: string }
  | { kind: "unknown"; code: "nodes-forbidden" | "alarms-unreported" }
  | { kind: "alarm"; code: "node-down" | "memory" | "disk" }
  | { kind: "drift"; vhost: string; rule: RuleId; finding: Finding }
);

export interface VhostStatus {
  vhost: string;
  holding: { name: string; role: Role; messages: ReportedCount }[];
  work: {
    name: string;
    ready: ReportedCount;
    unacknowledged: ReportedCount;
    waiting: ReportedCount;
    stuck: ReportedCount;
    consumers: ReportedCount;
  }[];
  /** Redelivery chains, and the wait queues that a deleted work queue left behind. */
  delays: { name: string; waiting: ReportedCount; stuck: ReportedCount }[];
}

export interface NodeStatus {
  name: string;
  running: boolean;
  memoryAlarm: boolean | null;
  diskAlarm: boolean | null;
}

const UNKNOWN: QueueCounts = { ready: null, unacknowledged: null, deadLetters: null, consumers: null };

export function sum(counts: ReportedCount[]): ReportedCount {
  return counts.reduce((total, count) => (total === null || count === null ? null : total + count), 0);
}

export function vhostStatus(definitions: Definitions, counts: ReadonlyMap<string, QueueCounts>): VhostStatus {
  const of = (name: string) => counts.get(name) ?? UNKNOWN;
  const roles = new VhostIndex(definitions).topologyQueues;
  const waits = { wait: new Map<string, QueueCounts[]>(), delay: new Map<string, QueueCounts[]>() };
  for (const [name, { role, serves }] of roles) {
    if (role === "wait" || role === "delay") append(waits[role], serves, of(name));
  }
  const totals = (queues: QueueCounts[]) => ({
    waiting: sum(queues.flatMap(({ ready, unacknowledged }) => [ready, unacknowledged])),
    stuck: sum(queues.map(({ deadLetters }) => deadLetters)),
  });

  const status: VhostStatus = { vhost: definitions.vhost, holding: [], work: [], delays: [] };
  for (const [name, { role }] of roles) {
    const { ready, unacknowledged, deadLetters, consumers } = of(name);
    if (traitsOf(role).isHolding) status.holding.push({ name, role, messages: sum([ready, unacknowledged]) });
    if (role !== "work") continue;
    const { waiting, stuck } = totals(waits.wait.get(name) ?? []);
    status.work.push({ name, ready, unacknowledged, waiting, stuck: sum([stuck, deadLetters]), consumers });
    waits.wait.delete(name);
  }
  status.delays = [...waits.delay, ...waits.wait].map(([name, queues]) => ({ name, ...totals(queues) }));
  return status;
}

/** `streams` keep their messages after they are read, so one with no consumer is no concern. */
export function* queueProblems(status: VhostStatus, streams: ReadonlySet<string>): Generator<StatusProblem> {
  const { vhost, holding, work, delays } = status;
  const rows = [...holding, ...work, ...delays];
  if (rows.length === 0) yield { kind: "empty", vhost, name: vhost };
  for (const { name, messages } of holding) {
    if (messages) yield { kind: "held", vhost, name, count: messages };
  }
  for (const { name, stuck } of [...work, ...delays]) {
    if (stuck) yield { kind: "stuck", vhost, name, count: stuck };
  }
  for (const { name, ready, consumers } of work) {
    if (ready && consumers === 0 && !streams.has(name)) yield { kind: "no-consumer", vhost, name, count: ready };
  }
  for (const { name } of rows.filter((row) => Object.values(row).includes(null))) {
    yield { kind: "unknown", code: "no-figures", vhost, name };
  }
}

export function driftProblem(finding: Finding): StatusProblem {
  const { vhost, name, rule } = finding;
  return { kind: "drift", vhost, name, rule, finding };
}

/** `nodes` is null where the user may not read them. */
export function* nodeProblems(nodes: NodeStatus[] | null): Generator<StatusProblem> {
  if (nodes === null) yield { kind: "unknown", code: "nodes-forbidden", name: "nodes" };
  for (const { name, running, memoryAlarm, diskAlarm } of nodes ?? []) {
    if (!running) yield { kind: "alarm", code: "node-down", name };
    else if (memoryAlarm === null || diskAlarm === null) yield { kind: "unknown", code: "alarms-unreported", name };
    if (memoryAlarm) yield { kind: "alarm", code: "memory", name };
    if (diskAlarm) yield { kind: "alarm", code: "disk", name };
  }
}
