// How a broker differs from what a stack declares. Other people's objects are not drift.

import type { StatusProblem } from "../monitoring/status";
import type { VhostPlan } from "../plan/combine";
import { describePlanned } from "../plan/planner";
import { bindingIdentity, canonicalJson, type Definitions, type Policy, type Table } from "../rabbitmq/definitions";
import { isPrimary, PRIMARY_MARK } from "../rabbitmq/roles";
import { describeObject, type RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { quote } from "../util/text";

const RESTORE = "Restore it with pulumi up --refresh.";

function differences(declared: Table, live: Table): string[] {
  const show = (table: Table, key: string) => (table[key] === undefined ? "unset" : canonicalJson(table[key]));
  return Object.keys({ ...declared, ...live })
    .filter((key) => show(declared, key) !== show(live, key))
    .map((key) => `${key} is ${show(live, key)}, not ${show(declared, key)}`);
}

function tableOf({
  type = "",
  properties: { durable = true, autoDelete = false, internal = false },
  arguments: table,
}: RoutingNode): Table {
  return { ...table, type, durable, "auto-delete": autoDelete, internal };
}

function policyTable({ pattern, applyTo, priority, definition }: Policy): Table {
  return { ...definition, pattern, "apply-to": applyTo, priority };
}

function* objectDrift(declared: RoutingNode, live: RoutingNode | undefined): Generator<string> {
  const named = describeObject(declared);
  if (live === undefined) {
    yield `The ${named} is missing. ${declared.isReference ? "The stack counts on it, and does not create it." : RESTORE}`;
    return;
  }
  const mark = isPrimary(declared) ? PRIMARY_MARK : {};
  const changed = declared.isReference ? [] : differences(tableOf(declared), { ...mark, ...tableOf(live) });
  if (changed.length > 0) yield `The ${named} differs: ${changed.join("; ")}.`;

  const ours = declared.settings.policy;
  const rival = live.settings.matches.find(({ policy, certain }) => certain && policy.name !== ours?.name)?.policy;
  if (ours !== undefined && rival !== undefined && rival.priority >= ours.priority) {
    const rank = rival.priority > ours.priority ? "outranks" : "ties with";
    yield `Policy ${quote(rival.name)} ${rank} ${quote(ours.name)} on the ${named}. Narrow its pattern, or lower its priority.`;
  }
}

export function* drift(plan: VhostPlan, onBroker: Definitions): Generator<StatusProblem> {
  const [declared, live] = [new VhostIndex(plan.definitions), new VhostIndex(onBroker)];
  const { vhost, bindings, policies } = declared.definitions;
  const problem = (name: string, message: string): StatusProblem => ({ kind: "drift", vhost, name, message });

  for (const node of [...declared.exchanges.values(), ...declared.queues.values()]) {
    for (const message of objectDrift(node, live.find(node))) yield problem(node.name, message);
  }

  const livePolicies = new Map(live.definitions.policies.map((policy) => [policy.name, policy]));
  for (const policy of policies) {
    const found = livePolicies.get(policy.name);
    const changed = found && differences(policyTable(policy), policyTable(found));
    const state = changed === undefined ? "is missing" : `differs: ${changed.join("; ")}`;
    if (changed?.length !== 0) yield problem(policy.name, `The policy ${quote(policy.name)} ${state}. ${RESTORE}`);
  }

  const describe = (object: (typeof bindings)[number]) =>
    describePlanned({ kind: "binding", object }) +
    (Object.keys(object.arguments).length > 0 ? ` and arguments ${canonicalJson(object.arguments)}` : "");
  const liveBindings = new Set(live.definitions.bindings.map(bindingIdentity));
  for (const binding of bindings) {
    if (liveBindings.has(bindingIdentity(binding))) continue;
    yield problem(binding.destination, `The ${describe(binding)} is missing. ${RESTORE}`);
  }

  // Others may bind to the exchanges that applications publish to, but not to our plumbing or our work queues.
  const declaredBindings = new Set(bindings.map(bindingIdentity));
  for (const binding of live.definitions.bindings) {
    const source = live.exchanges.get(binding.source)?.marker?.role;
    const fromPlumbing =
      source !== undefined && source !== "unroutable" && declared.exchanges.get(binding.source)?.marker;
    const toWorkQueue = source !== "return" && declared.destinationOf(binding)?.marker?.role === "work";
    if (declaredBindings.has(bindingIdentity(binding)) || !(fromPlumbing || toWorkQueue)) continue;
    yield problem(binding.destination, `The ${describe(binding)} is not in the stack. Declare it, or remove it.`);
  }
}
