// An imported broker as a stack file, with a summary of what it does and does not do in comments at the top.

import { Document, isScalar, visit } from "yaml";
import { check } from "../check";
import { nameFault } from "../declaration/names";
import { CONFIG_NAMESPACE } from "../declaration/stack-config";
import type { Definitions } from "../rabbitmq/definitions";
import { markerOf } from "../rabbitmq/roles";
import { groupBy } from "../util/collections";
import { counted, printable, quote } from "../util/text";
import { adopt, type Adoption, type Parking } from "./declaration";
import { freeName, type LeftOut, topologyNameFor } from "./names";

const MOST_NAMED = 4;
const MOST_REASONS = 6;
/** Of a queue's or an exchange's settings, counting each key and map around them. */
const SETTINGS_DEPTH = 10;

function listed(names: string[]): string {
  const rest = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).map(quote).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** One line for each reason. */
function byReason(heading: string, entries: LeftOut[]): string[] {
  const groups = [...groupBy(entries, ({ reason }) => reason)];
  const rest = groups.slice(MOST_REASONS).flatMap(([, alike]) => alike.map(({ name }) => name));
  const lines = groups
    .slice(0, MOST_REASONS)
    .map(([reason, alike]) => `  ${listed(alike.map(({ name }) => name))}: ${reason}.`);
  return lines.length === 0
    ? []
    : [heading, ...lines, ...(rest.length > 0 ? [`  For other reasons: ${listed(rest)}.`] : [])];
}

function aboutExchanges({ declaration, uncovered }: Adoption): string[] {
  const covered = Object.entries(declaration.exchanges ?? {}).flatMap(([name, { unroutable }]) =>
    unroutable?.enabled === false ? [] : name,
  );
  return [
    ...(covered.length === 0
      ? ["No exchange here can be given a safety net."]
      : [
          `${quote(declaration.unroutable?.name)} will keep what ${counted(covered.length, "exchange")} cannot route: ${listed(covered)}.`,
          "  Mandatory returns will stop there. Where a publisher relies on them, set unroutable: { enabled: false }.",
        ]),
    ...byReason(
      "No safety net for:",
      uncovered.filter(({ name }) => name !== ""),
    ),
  ];
}

function aboutQueues({ declaration, temporary, parkable, unparked }: Adoption, parking?: Parking): string[] {
  const roles = groupBy(Object.values(declaration.queues ?? {}), ({ role = "work" }) => role);
  const counts = [...roles]
    .sort(([a], [b]) => (a < b ? 1 : -1))
    .map(([role, queues]) => counted(queues.length, `${role} queue`));
  const names = listed(parkable.map(({ name }) => name));
  const what = parking?.retry ? "Retry and parking" : "Parking";
  const classic = parkable.filter(({ type }) => type === "classic").map(({ name }) => name);
  return [
    counts.length > 0 && `Found ${counts.join(", ")}. Correct any role that is wrong.`,
    temporary.length > 0 && `Left out, since they come and go: ${listed(temporary)}.`,
    ...(parkable.length === 0
      ? []
      : parking
        ? [
            `${what} for ${names}. Their consumers must reject a failure, and not requeue it.`,
            classic.length > 0 &&
              `  At best effort on a classic queue, where a node's crash can lose a few failures: ${listed(classic)}.`,
          ]
        : [
            `A rejected message is dropped by ${names}.`,
            "  To keep it, add retry: { delays: [5s, 1m] } to the queue, or import with --retry 5s,1m or --parking.",
          ]),
    ...(parking ? byReason("Left as they are:", unparked) : []),
  ].filter((line) => line !== false);
}

export function aboutStacks({ records = [], exchanges, queues }: Definitions): string[] {
  const stacks = [...new Set(records.map(({ stack }) => stack))];
  if (stacks.length === 0 && ![...exchanges, ...queues].some((object) => markerOf(object))) return [];
  return [
    `Already deployed here: ${stacks.length > 0 ? listed(stacks) : "a stack that has left no records"}.`,
    "  This file lacks what is deployed, so it cannot replace a stack's file. Copy its new queues and exchanges over.",
  ];
}

function report(adoption: Adoption, live: Definitions, parking?: Parking): string[] {
  const rules = (findings: { rule: string }[]) => [...new Set(findings.map(({ rule }) => rule))].join(", ");
  const errors = check(live).filter(({ level }) => level === "error");
  const lines = [
    ...aboutStacks(live),
    ...aboutExchanges(adoption),
    ...aboutQueues(adoption, parking),
    adoption.unmended.length > 0 && `Accepted below, and still to mend: ${rules(adoption.unmended)}.`,
    errors.length > 0 && `\`rabbitmq-topology check\` finds errors in the source: ${rules(errors)}.`,
  ];
  return [
    `Vhost ${quote(live.vhost)}, as the topology ${quote(adoption.name)}`,
    ...lines.flatMap((line) => (line ? `  ${line}` : [])),
  ];
}

export function stackFileFor(vhosts: Definitions[], parking?: Parking): string {
  const names = new Set<string>();
  const comments = [
    "yaml-language-server: $schema=node_modules/rabbitmq-topology/stack.schema.json",
    "In a new stack, the first `pulumi up` only adds: it deletes, replaces and unbinds nothing.",
    "Set rabbitmq:endpoint, rabbitmq:username and, with --secret, rabbitmq:password first.",
  ];
  const topologies = vhosts.flatMap((live) => {
    const fault = nameFault(live.vhost);
    const adoption =
      fault === undefined ? adopt(freeName(topologyNameFor(live.vhost), names), live, parking) : undefined;
    comments.push(
      "",
      ...(adoption ? report(adoption, live, parking) : [`Vhost ${quote(live.vhost)} is left out: ${fault}`]),
    );
    return adoption ? [[adoption.name, adoption.declaration] as const] : [];
  });

  // Pulumi reads YAML 1.1, where an unquoted name such as `on` or `1_000` is not text.
  const document = new Document(
    { config: { [`${CONFIG_NAMESPACE}:topologies`]: Object.fromEntries(topologies) } },
    { compat: "yaml-1.1", aliasDuplicateObjects: false },
  );
  // One line for each queue and exchange.
  visit(document, {
    Pair(_, { value }, path) {
      if (path.length === SETTINGS_DEPTH && !isScalar(value)) Object.assign(value as object, { flow: true });
    },
  });
  return `${comments.map((line) => `# ${printable(line)}`.trimEnd()).join("\n")}\n${document.toString({ lineWidth: 0 })}`;
}
