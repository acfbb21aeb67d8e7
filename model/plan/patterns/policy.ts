import type { OwnPolicyArgs, PolicyArgs } from "../../declaration/arguments";
import type { Policy, Table } from "../../rabbitmq/definitions";
import type { PlannedObject, Placement, Planner } from "../planner";
import { quote } from "../../util/text";

/** Above the catch-all policies that managed services install at 0 and 1. */
export const OWN_PRIORITY = 10;

const WHOLE_NUMBER = /^[+-]?\d+$/;
const NAME_KEYS = ["alternate-exchange", "dead-letter-exchange", "dead-letter-routing-key"];

/** The definition as the broker will get it: the provider sends whatever looks like an integer as one. */
function asSent(planner: Planner, definition: Table): Table {
  return Object.fromEntries(
    Object.entries(definition).map(([key, value]) => {
      if (typeof value !== "string" || !WHOLE_NUMBER.test(value)) return [key, value];
      if (NAME_KEYS.includes(key)) {
        planner.problem(
          `The provider would send the ${key} ${quote(value)} as a number. Choose a name with a letter in it.`,
        );
      }
      return [key, Number(value)];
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

/** The exchanges that a policy sends messages to. */
export function policyTargets({ definition }: PolicyArgs): string[] {
  return [definition["alternate-exchange"], definition["dead-letter-exchange"]].filter(
    (name) => typeof name === "string",
  );
}

export function planUserPolicy(planner: Planner, name: string, args: PolicyArgs, after: PlannedObject[]): void {
  const { pattern, applyTo = "all", priority = 0 } = args;
  const policy = { name, pattern, applyTo, priority, definition: asSent(planner, args.definition) };
  for (const target of policyTargets(args)) planner.refer("exchange", target);
  planner.inGroup("policy", name, args.protect).policy(policy, { removal: "refuse", after });
}
