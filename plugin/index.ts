// What the schema for other languages is inferred from.

export { Broker } from "../components/broker";
export { PrimaryExchange } from "../components/primary-exchange";
export { RedeliveryChain } from "../components/redelivery-chain";
export { Topology } from "../components/topology";
export { UnroutableExchange } from "../components/unroutable-exchange";
export { WorkQueue } from "../components/work-queue";
