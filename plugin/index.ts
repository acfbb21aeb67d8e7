// What the schema for other languages is inferred from.

export { Broker, PrimaryExchange, RedeliveryChain, Topology, UnroutableExchange, WorkQueue } from "../components";
