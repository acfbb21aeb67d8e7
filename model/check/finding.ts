import type { ObjectKind } from "../rabbitmq/definitions";
import type { Message } from "../rabbitmq/routing/router";
import { describeObject } from "../rabbitmq/routing/vhost";
import { quote } from "../util/text";
import type { RuleId } from "./rules";

/** Worst first. An error stops a deployment. */
export const LEVELS = ["error", "warning", "note"] as const;
export type Level = (typeof LEVELS)[number];

/** A message that meets the fate which a finding describes. */
export interface Example extends Message {
  /** The queue that `action` or `fate` is about. */
  queue?: string;
  /** What happens to the message in that queue, each time that it is there. */
  action?: "reject" | "crash" | "expire" | "overflow";
  /** `held`: kept as a dead letter with nowhere to go. `copied`: another queue gets it a second time. */
  fate: "lost" | "held" | "loops" | "copied" | "delivered" | "missed";
}

export interface Named {
  kind: ObjectKind | "policy" | "user" | "vhost";
  name: string;
}

export interface Finding {
  rule: RuleId;
  level: Level;
  vhost: string;
  /** The first of `objects`, which the message and the example are about. */
  kind: Named["kind"];
  name: string;
  /** The cause and its consequence. */
  message: string;
  fix: string;
  example?: Example;
  /** Every object that the one cause touches. */
  objects: Named[];
  /** The policies that cause it, without operator policies. */
  policies: string[];
}

const OTHERS_NAMED = 3;

const ACTIONS = {
  reject: "reject it in",
  crash: "keep requeueing it in",
  expire: "let it expire in",
  overflow: "fill",
};

function formatExample({ exchange, key, headers, queue, action, fate }: Example): string {
  const publish = `publish to ${exchange === "" ? "the default exchange" : quote(exchange)} with key ${quote(key)}`;
  const result = {
    lost: "It is lost",
    held: "It reaches no queue",
    loops: "It always comes back",
    copied: "It is copied again",
    delivered: `It goes straight to ${quote(queue)}`,
    missed: `It does not reach ${quote(queue)}`,
  }[fate];
  const then = action === undefined ? "" : `, then ${ACTIONS[action]} ${quote(queue)}`;
  return `Example: ${publish}${headers ? ` and headers ${quote(headers)}` : ""}${then}. ${result}.`;
}

export function formatFinding(finding: Finding, othersNamed = OTHERS_NAMED): string {
  const { level, rule, kind, name, message, fix, example, objects } = finding;
  const lines = [`${level}  ${rule}  ${kind} ${quote(name)}`, message, fix];
  if (example !== undefined) lines.push(formatExample(example));
  if (objects.length > 1) {
    const named = objects
      .slice(1, 1 + othersNamed)
      .map((other) => (other.kind === kind ? quote(other.name) : describeObject(other)));
    const rest = objects.length - 1 - named.length;
    lines.push(`Also: ${named.join(", ")}${rest > 0 ? ` and ${rest.toLocaleString("en-US")} more` : ""}.`);
  }
  return lines.join("\n  ");
}

/** What an object's alternate or dead-letter exchange is for. */
export function failuresOf({ kind }: Named): string {
  return kind === "queue" ? "rejected and expired messages" : "unroutable messages";
}
