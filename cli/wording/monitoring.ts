// The words for what needs a person, and for why a retired object is kept.

import type { Finding } from "../../model/check";
import { commandLine } from "../../model/monitoring/command-line";
import type { KeepReason } from "../../model/monitoring/retired";
import type { StatusProblem } from "../../model/monitoring/status";
import { describeObject } from "../../model/rabbitmq/routing/vhost";
import { counted, quote } from "../../model/util/text";

/** It begins with the rule and the name, which are what `accept` takes. */
function describeDrift({ rule, kind, name, objects, message, fix }: Finding): string {
  const others = objects.length > 1 ? ` and ${counted(objects.length - 1, "other object")}` : "";
  return `${rule} on ${describeObject({ kind, name })}${others}. ${message} ${fix}`;
}

export function describeProblem(problem: StatusProblem): string {
  const name = quote(problem.name);
  switch (problem.kind) {
    case "held":
      return `${name} holds ${counted(problem.count, "message")}. Run: ${commandLine("peek", problem.vhost, problem.name)}`;
    case "stuck": {
      const cause = "the next queue is full, missing or unbound. The broker tries again every 3 minutes";
      return `${name} cannot pass on ${counted(problem.count, "dead letter")}: ${cause}.`;
    }
    case "no-consumer":
      return `${name} has ${counted(problem.count, "message")} and no consumer. Start one.`;
    case "empty":
      return `Vhost ${name} has no queue of a topology. Check --vhost, or deploy one.`;
    case "unknown":
      return {
        "no-figures": `The broker gives no figures for ${name}. It is new or down, or the broker's statistics are off.`,
        "nodes-forbidden": "The alarms cannot be read. Give the user the monitoring tag.",
        "alarms-unreported": `Node ${name} does not say whether it has an alarm.`,
      }[problem.code];
    case "alarm":
      if (problem.code === "node-down") return `Node ${name} is down. Start it.`;
      return `Node ${name} has a ${problem.code} alarm, so publishers are blocked.`;
    case "drift":
      return describeDrift(problem.finding);
  }
}

export function describeKeep(reason: KeepReason): string {
  switch (reason.code) {
    case "has-messages":
      return `${counted(reason.count, "message")} still waiting`;
    case "has-dead-letters":
      return `${counted(reason.count, "dead letter")} not yet passed on`;
    case "has-consumers":
      return `it has ${counted(reason.count, "consumer")}`;
    case "no-figures":
      return "the broker gave no fresh figures for it";
    case "still-draining":
      return "a wait queue still drains through it";
  }
}
