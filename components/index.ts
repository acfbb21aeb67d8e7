export { Broker, type BrokerArgs, type BrokerResources } from "./broker";
export { PrimaryExchange, type PrimaryExchangeArgs } from "./primary-exchange";
export { RedeliveryChain, type RedeliveryChainArgs } from "./redelivery-chain";
export type { Resources } from "./internal/resources";
export { declareStack, type StackOutputs } from "./stack";
export { type ApplicationArgs, Topology, type TopologyArgs } from "./topology";
export { UnroutableExchange, type UnroutableExchangeArgs } from "./unroutable-exchange";
export { WorkQueue, type WorkQueueArgs } from "./work-queue";

export * from "../model/declaration/arguments";
export type * from "../model/declaration/broker-arguments";
export type * from "../model/declaration/outputs";

// For testing a declaration with no broker: trace(planTopology(name, args).definitions, message).
export { check, type Finding, formatFinding } from "../model/check";
export type { Definitions } from "../model/rabbitmq/definitions";
export { parseDefinitions } from "../model/rabbitmq/parse-export";
export { type Plan, planTopology } from "../model/plan";
export { type Message, Router, type Trace, trace } from "../model/rabbitmq/routing/trace";
