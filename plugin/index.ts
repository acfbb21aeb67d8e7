// What `pulumi package add` infers the schema for other languages from. The code that runs is the checkout's build,
// which package.json names, because Pulumi would compile these sources without our compiler options.

// First, because the inference reads types' comments only until it has found the components.
export type * from "../model/arguments";
export type * from "../model/outputs";
export { Broker, PrimaryExchange, RedeliveryChain, Topology, UnroutableExchange, WorkQueue } from "../components";
