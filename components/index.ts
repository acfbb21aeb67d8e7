export { Broker, type BrokerArgs, type BrokerResources } from "./broker";
export { PrimaryExchange, type PrimaryExchangeArgs } from "./primary-exchange";
export { RedeliveryChain, type RedeliveryChainArgs } from "./redelivery-chain";
export type { Resources } from "./resources";
export { declareStack, type StackOutputs } from "./stack";
export { type ApplicationArgs, Topology, type TopologyArgs } from "./topology";
export { UnroutableExchange, type UnroutableExchangeArgs } from "./unroutable-exchange";
export { WorkQueue, type WorkQueueArgs } from "./work-queue";

export * from "../model/arguments";
export type * from "../model/outputs";

// For testing a declaration with no broker: trace(planTopology(name, args).definitions, message).
export { check, type Finding, formatFinding } from "../model/check";
export type { Definitions } from "../model/definitions";
export { parseDefinitions } from "../model/parse";
export { type Plan, planTopology } from "../model/plan";
export { type Message, Router, type Trace, trace } from "../model/routing/trace";
