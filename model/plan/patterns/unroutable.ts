import type { OwnPolicyArgs, UnroutableArgs } from "../../declaration/arguments";
import { marker } from "../../rabbitmq/roles";
import type { PlannedObject, Planner } from "../planner";
import { escapePattern } from "../../util/text";
import { OWN_PRIORITY, planOwnPolicy } from "./policy";
import { planUnroutableQueue } from "./unroutable-queue";

/** Lower than an exchange's own policy, so that an exchange under the prefix can still have one. */
const PREFIX_PRIORITY = OWN_PRIORITY / 2;

/** An alternate exchange, and what must exist before anything is pointed at it. */
export interface Alternate {
  exchange: string;
  /** Where its messages are kept, if it is a fanout of ours. */
  queues: string[];
  expiredQueues: string[];
  ready: PlannedObject[];
  /** Exchanges whose names start with this already have it by policy. */
  prefix?: string;
  prefixPolicy?: PlannedObject;
}

export function planUnroutable(outer: Planner, defaultName: string, args: UnroutableArgs): Alternate {
  const { name = defaultName, queues = [{}], prefix } = args;
  const planner = outer.inGroup("unroutable", name, args);

  planner.exchange(name, "fanout", marker("unroutable", name));
  const kept = queues.map((queue, index) =>
    planUnroutableQueue(args.queues ? planner.at("queues", index) : planner, name, queue),
  );
  const ready = kept.map(({ queue }) => planner.bind(name, queue));
  const expiredQueues = kept.flatMap(({ expired }) => expired ?? []);
  const alternate = { exchange: name, queues: kept.map(({ queue }) => queue.name), expiredQueues, ready };

  if (prefix === undefined) {
    planner.refuse(
      args,
      ["policy"],
      "This describes the policy for a prefix. Add prefix, or set the policy on an exchange.",
    );
    return alternate;
  }
  const target = { name: `${name}.prefix`, pattern: `^${escapePattern(prefix)}`, priority: PREFIX_PRIORITY };
  return { ...alternate, prefix, prefixPolicy: planAlternatePolicy(planner, target, alternate, args.policy) };
}

export function planAlternatePolicy(
  planner: Planner,
  target: { name: string; pattern: string; priority: number },
  { exchange, ready }: Alternate,
  args: OwnPolicyArgs | undefined,
): PlannedObject {
  const policy = { ...target, applyTo: "exchanges", definition: { "alternate-exchange": exchange } };
  return planOwnPolicy(planner, policy, args, { after: ready });
}
