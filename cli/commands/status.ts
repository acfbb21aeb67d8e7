import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { BrokerError, type Management } from "../../client/management";
import { readDefinitions } from "../../client/read";
import { freshCounts, readCounts } from "../../client/statistics";
import { drift } from "../../model/change/drift";
import {
  nodeProblems,
  type NodeStatus,
  type QueueCounts,
  queueProblems,
  type StatusProblem,
  type VhostStatus,
  vhostStatus,
} from "../../model/monitoring/status";
import type { Definitions } from "../../model/rabbitmq/definitions";
import { VhostIndex } from "../../model/rabbitmq/routing/vhost";
import { counted, quote } from "../../model/util/text";
import { type ConnectOptions, findBroker, withBrokerOptions } from "../connect";
import { duration } from "../option-values";
import { printJson, PROBLEM_FOUND } from "../output";
import { say, sayTable } from "../report";

interface StatusFlags extends ConnectOptions {
  wait?: number;
}

const DEFAULT_WAIT = 20_000;
const POLL_INTERVAL = 500;

export function define(command: Command): void {
  withBrokerOptions(command.description("show what the queues hold, and exit with 1 if something needs a person"))
    .option(
      "--wait <duration>",
      "how long to wait for statistics that are missing or in doubt (default: 20s)",
      duration,
    )
    .action(status);
}

async function readNodes(management: Management): Promise<NodeStatus[] | null> {
  type Node = { name: string; running?: boolean; mem_alarm?: boolean; disk_free_alarm?: boolean };
  try {
    const nodes = await management.get<Node[]>(["nodes"], { columns: "name,running,mem_alarm,disk_free_alarm" });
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
  definitions: Definitions,
  wait: number,
): Promise<Map<string, QueueCounts>> {
  const { vhost } = definitions;
  const ours = new VhostIndex(definitions).topologyQueues.map(([name]) => name);
  const deadline = Date.now() + wait;
  let counts = await readCounts(management, vhost);
  const isMissing = (name: string) => Object.values(counts.get(name) ?? [null]).includes(null);
  while (ours.some(isMissing) && Date.now() < deadline) {
    await sleep(POLL_INTERVAL);
    counts = await readCounts(management, vhost);
  }

  // Every retry is a dead letter for a moment, so one sample does not make it stuck.
  const suspects = ours.filter((name) => counts.get(name)?.deadLetters);
  for (const [name, later] of await freshCounts(management, vhost, suspects, deadline - Date.now()))
    counts.set(name, later);
  return counts;
}

function sayVhost({ vhost, holding, work, delays }: VhostStatus, address: string): void {
  say(`Vhost ${quote(vhost)} at ${address}`);
  say();
  sayTable(
    ["HOLDING QUEUE", "KIND", "MESSAGES"],
    holding.map(({ name, role, messages }) => [name, role, messages]),
  );
  sayTable(
    ["WORK QUEUE", "READY", "UNACKED", "WAITING", "STUCK", "CONSUMERS"],
    work.map((row) => [row.name, row.ready, row.unacknowledged, row.waiting, row.stuck, row.consumers]),
  );
  sayTable(
    ["DELAYS FOR", "WAITING", "STUCK"],
    delays.map(({ name, waiting, stuck }) => [name, waiting, stuck]),
  );
}

async function status(options: StatusFlags): Promise<void> {
  const { management, vhosts: names, declared } = findBroker(options);
  const vhosts: VhostStatus[] = [];
  const problems: StatusProblem[] = [];
  for (const vhost of names) {
    const stack = declared.get(vhost);
    const live = await readDefinitions(management, vhost);
    const definitions = { ...live, references: stack?.definitions.references ?? [] };
    const found = vhostStatus(definitions, await settledCounts(management, definitions, options.wait ?? DEFAULT_WAIT));
    const streams = new Set(definitions.queues.filter(({ type }) => type === "stream").map(({ name }) => name));
    vhosts.push(found);
    problems.push(...queueProblems(found, streams), ...(stack ? drift(stack, live) : []));
  }
  const nodes = await readNodes(management);
  problems.unshift(...nodeProblems(nodes));

  if (problems.length > 0) process.exitCode = PROBLEM_FOUND;
  if (options.json) return printJson({ ok: problems.length === 0, vhosts, nodes, problems });
  for (const vhost of vhosts) sayVhost(vhost, management.address);
  const alarm = (raised: boolean | null) => (raised === null ? "?" : raised ? "ALARM" : "ok");
  sayTable(
    ["NODE", "MEMORY", "DISK"],
    (nodes ?? []).map(({ name, memoryAlarm, diskAlarm }) => [name, alarm(memoryAlarm), alarm(diskAlarm)]),
  );
  say(problems.length === 0 ? "Nothing needs attention." : `${counted(problems.length, "problem")}:`);
  for (const { kind, message } of problems) say(`  ${kind}: ${message}`);
}
