// From the components that a program has constructed to what they declare.

import type { Constructed } from "../declaration/constructed";
import { DeclarationError } from "../util/problems";
import { quote } from "../util/text";
import {
  type Plan,
  planPrimaryExchange,
  planRedeliveryChain,
  planTopology,
  planUnroutableExchange,
  planWorkQueue,
} from ".";
import { combineTopologies, type StackPlan } from "./stack";

const PLANNERS = new Map<string, (name: string, args: unknown) => Plan>([
  ["Topology", planTopology],
  ["WorkQueue", planWorkQueue],
  ["PrimaryExchange", planPrimaryExchange],
  ["UnroutableExchange", planUnroutableExchange],
  ["RedeliveryChain", (_name, args) => planRedeliveryChain(args)],
]);

/** They must be on one broker. `release` is its version, where that is known. */
export function planProgram(components: Constructed[], release?: string): StackPlan {
  const inOrder = components.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const topologies = inOrder.map(({ className, name, args }) => {
    const plan = PLANNERS.get(className)?.(name, args);
    if (plan !== undefined) return { name, args, plan };
    const message = `This release has no component ${quote(className)}. Use the command of the project's own package.`;
    throw new DeclarationError([{ path: [name], message }]);
  });
  return combineTopologies(topologies, release);
}
