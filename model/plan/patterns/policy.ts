import type { OwnPolicyArgs, PolicyArgs } from "../../declaration/arguments";
import type { Policy, Table, Value } from "../../rabbitmq/definitions";
import { keyTraits, routesOf } from "../../rabbitmq/policy-keys";
import { TEXT } from "../../rabbitmq/values";
import { quote } from "../../util/text";
import type { Placement, PlannedObject, Planner } from "../planner";

/** Above the catch-all policies that managed services install at 0 and 1. */
export const OWN_PRIORITY = 10;

const WHOLE_NUMBER = /^[+-]?\d+$/;

/** As the broker will get it: the provider sends whatever looks like an integer as one. */
export const sentValue = (value: Value): Value =>
  typeof value === "string" && WHOLE_NUMBER.test(value) ? Number(value) : value;

function asSent(planner: Planner, definition: Table): Table {
  return Object.fromEntries(
    Object.entries(definition).map(([key, value]) => {
      if (sentValue(value) !== value && keyTraits(key)?.value === TEXT) {
        planner.problem(
          `The provider would send the ${key} ${quote(value)} as a number. Choose a name with a letter in it.`,
        );
      }
      return [key, sentValue(value)];
    }),
  );
}

/** A policy that a pattern needs, with whatever the user sets on top. */
export function planOwnPolicy(
  planner: Planner,
  ours: Policy,
  args: OwnPolicyArgs = {},
  placement: Placement,
): PlannedObject {
  for (const key of Object.keys(args.definition ?? {})) {
    if (Object.hasOwn(ours.definition, key)) {
      planner.at("policy", "definition", key).problem("Another setting already decides this key. Remove it here.");
    }
  }
  const definition = asSent(planner, { ...args.definition, ...ours.definition });
  return planner.policy(
    { ...ours, name: args.name ?? ours.name, priority: args.priority ?? ours.priority, definition },
    placement,
  );
}

export function planUserPolicy(planner: Planner, name: string, args: PolicyArgs, after: PlannedObject[]): void {
  const { pattern, applyTo = "all", priority = 0 } = args;
  const policy = { name, pattern, applyTo, priority, definition: asSent(planner, args.definition) };
  for (const target of routesOf(args)) planner.refer("exchange", target);
  planner.inGroup("policy", name, args).policy(policy, { after });
}
