// What `pulumi package add` infers the schema for other languages from. The code that runs is the checkout's build,
// which package.json names, because Pulumi would compile these sources without our compiler options.

export { Broker, PrimaryExchange, RedeliveryChain, Topology, UnroutableExchange, WorkQueue } from "../components";
