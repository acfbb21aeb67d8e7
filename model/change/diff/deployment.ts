// A broker, and what deploying a stack would make of it, worked out with no Pulumi state.

import { objectsOf, type VhostPlan } from "../../plan/combine";
import { identityOfBinding } from "../../plan/planner";
import { type Binding, type Definitions, type Policy } from "../../rabbitmq/definitions";
import { routesOf } from "../../rabbitmq/policy-keys";
import { recordedAs, type StackName } from "../../rabbitmq/records";
import { exactName } from "../../rabbitmq/routing/pattern";
import { VhostIndex } from "../../rabbitmq/routing/vhost";
import { Owners } from "../owners";
import { afterRun } from "../run";
import type { VhostSide } from "./difference";

/**
 * The broker, without what the stack has there and no longer declares. A run decides that from its state, in
 * `departures`. This has only the records, and it counts a retired queue as gone. A test holds the two together.
 */
function withoutUndeclared(live: Definitions, plan: VhostPlan, owners: Owners): Definitions {
  const index = new VhostIndex(live);
  const declared = new Set(plan.objects.map(({ identity }) => identity));
  const referred = new Set(plan.definitions.references.map(({ kind, name }) => `${kind} ${name}`));
  const isGivenUp = (identity: string) => !declared.has(identity) && owners.otherOwner(identity) === undefined;
  const workQueues = new Set(
    [...index.queues.values()].flatMap(({ name, marker, hasOurParking }) =>
      marker?.role === "work" || hasOurParking ? `queue ${name}` : [],
    ),
  );

  const going = new Set<string>();
  for (const { objects } of owners.ours.filter(({ says }) => says === "owns")) {
    const nodes = objects.filter((identity) => /^(queue|exchange) /.test(identity));
    const workQueue = nodes.find((identity) => workQueues.has(identity));
    // A queue that is handed over keeps its plumbing. An exchange, a fanout or a chain is retired as it is.
    const staysWhole = workQueue
      ? referred.has(workQueue)
      : nodes.length > 0 && !nodes.some((identity) => declared.has(identity) || referred.has(identity));
    for (const identity of objects.filter(isGivenUp)) {
      if (identity.startsWith("binding ") || !(staysWhole || referred.has(identity))) going.add(identity);
    }
  }

  // A binding is declared by its destination, except in plumbing, where it is part of the source's pattern.
  function isUnbound(binding: Binding): boolean {
    const identity = identityOfBinding(binding);
    const source = index.exchanges.get(binding.source);
    if (going.has(identity)) return true;
    if (source?.marker !== undefined && !declared.has(`exchange ${source.name}`)) return false;
    const isOwnEnd = declared.has(`${binding.destinationType} ${binding.destination}`);
    return isOwnEnd && isGivenUp(identity);
  }
  function isLifted(policy: Policy): boolean {
    const [identity, subject] = [`policy ${policy.name}`, exactName(policy.pattern)];
    const roles = routesOf(policy).map((name) => index.exchanges.get(name)?.marker?.role);
    const isOurs = owners.isRecordedAsOurs(identity);
    // Parking ends on a queue that stays in use. One that is retired or handed over keeps it.
    const isQueueLeaving = owners.isRecordedAsOurs(`queue ${subject}`) && !declared.has(`queue ${subject}`);
    if (roles.includes("retry") && isOurs && !isQueueLeaving) return isGivenUp(identity);
    // A prefix's policy is for no one exchange, so it does not stay with a fanout that is retired.
    const isOurAlternate =
      roles.includes("unroutable") && (subject === undefined ? isOurs : declared.has(`exchange ${subject}`));
    return going.has(identity) || (isOurAlternate && isGivenUp(identity));
  }
  return {
    ...live,
    queues: live.queues.filter(({ name }) => !going.has(`queue ${name}`)),
    bindings: live.bindings.filter((binding) => !isUnbound(binding)),
    policies: live.policies.filter((policy) => !isLifted(policy)),
  };
}

/** Both sides have the permissions only of the users to whom the stack gives or gave some. */
export function deployment(
  live: VhostSide,
  plan: VhostPlan,
  hint: StackName = {},
): { now: VhostSide; then: VhostSide } {
  const { records = [] } = live.definitions;
  const claimed = plan.objects.filter(({ kind, group }) => kind !== "permissions" && !group.takeOver);
  const stack = recordedAs(hint, records, new Set(claimed.map(({ identity }) => identity)));
  const owners = new Owners(stack ?? "", [], records);
  const given = new Map(objectsOf(plan, "permissions").map((permissions) => [permissions.name, permissions]));
  const recorded = new Map(
    owners.ours.flatMap(({ objects, rights }) =>
      objects
        .flatMap((identity) => /^permissions (.*)/s.exec(identity)?.[1] ?? [])
        .map((user) => [user, rights] as const),
    ),
  );
  const users = new Set([...given.keys(), ...recorded.keys()]);
  const remaining = (own: typeof recorded) =>
    [...users].flatMap((user) =>
      own.has(user) || owners.isShared(user) ? owners.permissionsOf(user, own.get(user)) : [],
    );
  // Only an administrator can read permissions, but the records say what stacks have given.
  const had =
    live.permissions?.filter(({ name }) => users.has(name)) ??
    (owners.ours.length > 0 ? remaining(recorded) : undefined);
  return {
    now: { definitions: live.definitions, permissions: users.size === 0 ? [] : had },
    then: {
      definitions: afterRun(withoutUndeclared(live.definitions, plan, owners), plan),
      permissions: remaining(given),
    },
  };
}
