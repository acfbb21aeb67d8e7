import type { Command } from "commander";
import { findBroker } from "../../client/broker-target";
import type { ReportedCount, StatusProblem, VhostStatus } from "../../model/monitoring/status";
import { counted, quote } from "../../model/util/text";
import { status } from "../../operations/status";
import { type ConnectOptions, withBrokerOptions } from "../connect";
import { duration } from "../option-values";
import { printJson, PROBLEM_FOUND } from "../output";
import { say, sayTable } from "../report";
import { describeProblem } from "../wording/monitoring";

type Cell = string | ReportedCount;

interface StatusFlags extends ConnectOptions {
  wait?: number;
}

export function define(command: Command): void {
  withBrokerOptions(command.description("show what the queues hold, and exit with 1 if something needs a person"))
    .option(
      "--wait <duration>",
      "how long to wait for statistics that are missing or in doubt (default: 20s)",
      duration,
    )
    .action(run);
}

function sayVhost({ vhost, holding, work, delays, retired, renamed = [] }: VhostStatus, address: string): void {
  const stacks = new Set([...holding, ...work, ...delays, ...retired].flatMap(({ stack }) => stack ?? []));
  function table<Row extends { stack?: string }>(heading: string[], rows: Row[], cells: (row: Row) => Cell[]): void {
    if (stacks.size < 2) return sayTable(heading, rows.map(cells));
    sayTable(
      [...heading, "STACK"],
      rows.map((row) => [...cells(row), row.stack ?? "-"]),
    );
  }
  say(`Vhost ${quote(vhost)} at ${address}`);
  say();
  table(["HOLDING QUEUE", "KIND", "MESSAGES"], holding, ({ name, role, messages }) => [name, role, messages]);
  table(["WORK QUEUE", "READY", "UNACKED", "WAITING", "STUCK", "CONSUMERS"], work, (row) => [
    row.name,
    row.ready,
    row.unacknowledged,
    row.waiting,
    row.stuck,
    row.consumers,
  ]);
  table(["DELAYS FOR", "WAITING", "STUCK"], delays, ({ name, waiting, stuck }) => [name, waiting, stuck]);
  table(["RETIRED", "KIND", "MESSAGES", "CONSUMERS"], retired, (row) => [
    row.name,
    row.kind,
    row.messages,
    row.consumers,
  ]);
  sayTable(
    ["OLD NAME", "FORWARDS TO", "ARRIVED IN 10 MIN"],
    renamed.map(({ name, successor, arrived }) => [name, successor, arrived]),
  );
}

const problemAsJson = (problem: StatusProblem) => ({ ...problem, message: describeProblem(problem) });

async function run(flags: StatusFlags): Promise<void> {
  const target = findBroker(flags);
  const { vhosts, nodes, problems } = await status(target, { wait: flags.wait });

  if (problems.length > 0) process.exitCode = PROBLEM_FOUND;
  if (flags.json) return printJson({ ok: problems.length === 0, vhosts, nodes, problems: problems.map(problemAsJson) });
  for (const vhost of vhosts) sayVhost(vhost, target.management.address);
  const alarm = (raised: boolean | null) => (raised === null ? "?" : raised ? "ALARM" : "ok");
  sayTable(
    ["NODE", "MEMORY", "DISK"],
    (nodes ?? []).map(({ name, memoryAlarm, diskAlarm }) => [name, alarm(memoryAlarm), alarm(diskAlarm)]),
  );
  say(problems.length === 0 ? "Nothing needs attention." : `${counted(problems.length, "problem")}:`);
  for (const problem of problems) say(`  ${problem.kind}: ${describeProblem(problem)}`);
}
