// From a component's arguments to what it declares. Each function throws a `DeclarationError` for bad arguments.

import type { z } from "zod";
import type { CommonDeclaration } from "../declaration/arguments";
import { nameFault } from "../declaration/names";
import type { ExchangeOutputs, QueueOutputs, RedeliveryOutputs, TopologyOutputs } from "../declaration/outputs";
import * as schemas from "../declaration/schema";
import { validated } from "../declaration/validate";
import { DEFAULT_VHOST } from "../rabbitmq/definitions";
import type { VhostPlan } from "./combine";
import { withDefaults } from "./defaults";
import { planBindings } from "./patterns/bindings";
import { catchesUnroutable, planOwnAlternate, planPrimary } from "./patterns/primary";
import { planRedelivery } from "./patterns/redelivery";
import { exchangeOutputs, planWholeTopology } from "./patterns/topology";
import { planUnroutable } from "./patterns/unroutable";
import { planWorkQueue as planQueuePattern } from "./patterns/work-queue";
import { Planner } from "./planner";

/** What one component declares. */
export interface Plan<Outputs = unknown> extends VhostPlan {
  forceDestroy: boolean;
  outputs: Outputs;
}

function plan<Args extends schemas.InVhost<CommonDeclaration> & { createVhost?: boolean }, Outputs>(
  schema: z.ZodType<Args>,
  input: unknown,
  pattern: (planner: Planner, args: Args) => Outputs,
): Plan<Outputs> {
  return validated(schema, input, (args, problems) => {
    const { vhost = DEFAULT_VHOST, createVhost = false, forceDestroy = false, accept = [], brokerVersion } = args;
    const planner = Planner.start(args, problems, brokerVersion);
    planner.at("vhost").checkName(nameFault(vhost));
    if (forceDestroy && args.protect)
      planner.at("protect").problem("forceDestroy deletes what protect would keep. Remove one of the two.");
    const outputs = pattern(planner, args);
    return {
      definitions: planner.definitions(vhost),
      objects: planner.objects(),
      mayDrop: planner.mayDrop,
      createVhost,
      forceDestroy,
      accept,
      brokerVersion,
      outputs,
    };
  });
}

export function planTopology(name: string, input: unknown): Plan<TopologyOutputs> {
  return withDefaults(input, (merged) =>
    plan(schemas.topologySchema, merged, (planner, args) => planWholeTopology(planner, name, args)),
  );
}

export function planUnroutableExchange(
  name: string,
  input: unknown,
): Plan<{ name: string; queues: string[]; expiredQueues: string[] }> {
  return plan(schemas.unroutableExchangeSchema, input, (planner, args) => {
    const { exchange, queues, expiredQueues } = planUnroutable(planner, name, args);
    return { name: exchange, queues, expiredQueues };
  });
}

export function planPrimaryExchange(component: string, input: unknown): Plan<ExchangeOutputs> {
  return plan(schemas.primaryExchangeSchema, input, (outer, args) => {
    const { name = component } = args;
    const planner = outer.inGroup("exchange", name);
    const target = args.unroutable?.exchange ?? `${name}.unroutable`;
    const alternate = catchesUnroutable(args) ? planOwnAlternate(planner, target, args) : undefined;
    planPrimary(planner, name, args, alternate);
    planBindings(planner, undefined, { kind: "exchange", name }, args.bindings);
    return exchangeOutputs(name, alternate);
  });
}

export function planRedeliveryChain(input: unknown): Plan<RedeliveryOutputs> {
  return plan(schemas.redeliveryChainSchema, input, (planner, args) => {
    if (args.exchange === "")
      planner.at("exchange").problem("Retries cannot go back through the default exchange. Name another.");
    planner.refer("exchange", args.exchange);
    return planRedelivery(planner.inGroup("redelivery", args.exchange), args.exchange, args, []);
  });
}

export function planWorkQueue(component: string, input: unknown): Plan<QueueOutputs> {
  return plan(schemas.workQueueSchema, input, (planner, args) =>
    planQueuePattern(planner, undefined, args.name ?? component, args),
  );
}
