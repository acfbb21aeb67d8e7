// An imported broker as a stack file, with what it does and does not do in comments at the top.

import { stringify } from "yaml";
import { check, formatFinding } from "../check";
import { nameFault } from "../declaration/names";
import { CONFIG_NAMESPACE } from "../declaration/stack-config";
import type { Definitions } from "../rabbitmq/definitions";
import { counted, printable, quote } from "../util/text";
import { adopt, type Adoption, freeName, topologyNameFor } from "./declaration";

const MOST_NAMED = 10;

function listed(names: string[]): string {
  const rest = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).map(quote).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function report({ name, declaration, managed, uncovered, unmended }: Adoption, live: Definitions): string[] {
  const covered = Object.keys(declaration.exchanges ?? {});
  const lines = [`Vhost ${quote(live.vhost)}, as the topology ${quote(name)}`];
  lines.push(
    covered.length === 0
      ? "  Managed: nothing, since no exchange here can be given a policy."
      : `  Managed: the fanout and queue ${quote(declaration.unroutable?.name)}, a second pair for messages that expire there, their bindings, and ${counted(managed.policies.length, "new policy", "new policies")}.`,
    `  Only referred to: ${counted(covered.length, "exchange")} and ${counted(Object.keys(declaration.queues ?? {}).length, "queue")}. Their bindings, and the policies that were there, are not listed and stay as they are.`,
  );
  if (covered.length > 0) {
    lines.push(
      `  Mandatory returns will stop, since unroutable messages are now kept, on: ${listed(covered)}.`,
      "    Where a publisher relies on them, set unroutable: { enabled: false } on that exchange.",
    );
  }
  if (declaration.unroutable?.queues?.[0]?.policy !== undefined) {
    lines.push(
      "  The unroutable queues have policies of their own, which keep this vhost's TTLs and limits away from them.",
    );
  }
  const temporary = live.exchanges.filter(
    (exchange) => (!exchange.durable || exchange.autoDelete) && covered.includes(exchange.name),
  );
  if (temporary.length > 0)
    lines.push(
      `  Temporary, so \`up\` stops while they are missing: ${listed(temporary.map((exchange) => exchange.name))}.`,
    );
  lines.push("  No policy added:", ...uncovered.map((exchange) => `    ${quote(exchange.name)}: ${exchange.reason}.`));
  if (unmended.length > 0)
    lines.push(
      "  Accepted, and still to mend:",
      ...unmended.flatMap((finding) =>
        formatFinding(finding)
          .split("\n")
          .map((line) => `    ${line}`),
      ),
    );

  const findings = check(live).filter(({ level, rule }) => level !== "note" && rule !== "unroutable-dropped");
  const dropping = findings
    .filter(({ rule }) => rule === "rejected-dropped")
    .flatMap(({ objects }) => objects.map((queue) => queue.name));
  lines.push("  What you could turn on next:");
  if (dropping.length > 0)
    lines.push(
      `    Parking and retry, by moving to new queues. A rejected message is now dropped by: ${listed(dropping)}.`,
    );
  if (findings.length > 0)
    lines.push(
      `    The fixes that \`rabbitmq-topology check\` gives for this source: ${[...new Set(findings.map(({ rule }) => rule))].join(", ")}.`,
    );
  lines.push(
    "    Alerts, from `rabbitmq-topology alerts` on this file, and least-privilege users, under applications.",
  );
  return lines;
}

export function stackFileFor(vhosts: Definitions[]): string {
  const names = new Set<string>();
  const comments = [
    "yaml-language-server: $schema=node_modules/rabbitmq-topology/stack.schema.json",
    "The first `pulumi up` adds a safety net, and deletes, replaces and unbinds nothing.",
    "Set rabbitmq:endpoint, rabbitmq:username and, with --secret, rabbitmq:password first.",
  ];
  const topologies = vhosts.flatMap((live) => {
    const fault = nameFault(live.vhost);
    const adoption = fault === undefined ? adopt(freeName(topologyNameFor(live.vhost), names), live) : undefined;
    comments.push("", ...(adoption ? report(adoption, live) : [`Vhost ${quote(live.vhost)} is left out: ${fault}`]));
    return adoption ? [[adoption.name, adoption.declaration] as const] : [];
  });

  // Pulumi reads YAML 1.1, where an unquoted name such as `on` or `1_000` is not text.
  const config = stringify(
    { config: { [`${CONFIG_NAMESPACE}:topologies`]: Object.fromEntries(topologies) } },
    { compat: "yaml-1.1", lineWidth: 0, aliasDuplicateObjects: false },
  );
  return `${comments.map((line) => `# ${printable(line)}`.trimEnd()).join("\n")}\n${config}`;
}
