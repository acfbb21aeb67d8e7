// What a vhost's queues hold, and which of that needs a person.

import type { Definitions } from "../rabbitmq/definitions";
import { type Role, traitsOf } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import { append } from "../util/collections";
import { counted, quote } from "../util/text";
import { commandLine } from "./command-line";
/** Null where the broker gave no figure. */
export type ReportedCount = number | null;

export interface QueueCounts {
  ready: ReportedCount;
  unacknowledged: ReportedCount;
  /** Dead letters that no queue has accepted yet. */
  deadLetters: ReportedCount;
  consumers: ReportedCount;
}

export interface StatusProblem {
  kind: "held" | "stuck" | "no-consumer" | "unknown" | "empty" | "alarm" | "drift";
  vhost?: string;
  name: string;
  message: string;
}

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
  const problem = (kind: StatusProblem["kind"], name: string, message: string) => ({ kind, vhost, name, message });
  const rows = [...holding, ...work, ...delays];
  if (rows.length === 0) {
    yield problem("empty", vhost, `Vhost ${quote(vhost)} has no queue of a topology. Check --vhost, or deploy one.`);
  }
  for (const { name, messages } of holding) {
    if (!messages) continue;
    const peek = commandLine("peek", vhost, name);
    yield problem("held", name, `${quote(name)} holds ${counted(messages, "message")}. Run: ${peek}`);
  }
  for (const { name, stuck } of [...work, ...delays]) {
    if (!stuck) continue;
    const cause = "the next queue is full, missing or unbound. The broker tries again every 3 minutes";
    yield problem("stuck", name, `${quote(name)} cannot pass on ${counted(stuck, "dead letter")}: ${cause}.`);
  }
  for (const { name, ready, consumers } of work) {
    if (!ready || consumers !== 0 || streams.has(name)) continue;
    yield problem("no-consumer", name, `${quote(name)} has ${counted(ready, "message")} and no consumer. Start one.`);
  }
  for (const { name } of rows.filter((row) => Object.values(row).includes(null))) {
    const cause = "It is new or down, or the broker's statistics are off";
    yield problem("unknown", name, `The broker gives no figures for ${quote(name)}. ${cause}.`);
  }
}

export function* nodeProblems(nodes: NodeStatus[] | null): Generator<StatusProblem> {
  if (nodes === null) {
    yield { kind: "unknown", name: "nodes", message: "The alarms cannot be read. Give the user the monitoring tag." };
  }
  for (const { name, running, memoryAlarm, diskAlarm } of nodes ?? []) {
    const node = `Node ${quote(name)}`;
    if (!running) yield { kind: "alarm", name, message: `${node} is down. Start it.` };
    else if (memoryAlarm === null || diskAlarm === null) {
      yield { kind: "unknown", name, message: `${node} does not say whether it has an alarm.` };
    }
    if (memoryAlarm) yield { kind: "alarm", name, message: `${node} has a memory alarm, so publishers are blocked.` };
    if (diskAlarm) yield { kind: "alarm", name, message: `${node} has a disk alarm, so publishers are blocked.` };
  }
}
