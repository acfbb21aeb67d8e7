// Consumers for tests that follow single messages through a pattern.

import { planTopology } from "../../model/plan";
import { Vhost } from "./broker";

/** Gives a suite `deploy(declaration)`, which puts the topology "shop" in a new vhost that lasts for one test. */
export function useTopologies() {
  const vhosts: Vhost[] = [];
  afterEach(() => Promise.all(vhosts.splice(0).map((vhost) => vhost.remove())));
  return async (declaration, broker = undefined) => {
    const vhost = await Vhost.create({ broker });
    vhosts.push(vhost);
    return vhost.load(planTopology("shop", declaration).definitions);
  };
}

/** Consumes with `handle(channel, message, deliveriesSoFar)`. Returns the growing list of deliveries, each with `at`. */
export async function consume(vhost: Vhost, queue: string, handle) {
  const deliveries = [];
  const channel = await vhost.channel();
  await channel.consume(queue, (message) => {
    if (message === null) return;
    deliveries.push({ ...message, body: message.content.toString(), at: Date.now() });
    handle(channel, message, deliveries.length);
  });
  return deliveries;
}

/** The milliseconds from each delivery to the next. */
export function gaps(deliveries) {
  return deliveries.slice(1).map(({ at }, index) => at - deliveries[index].at);
}

/** The queues that hold ready messages, with how many. */
export async function depths(vhost: Vhost) {
  const found = {};
  for (const queue of await vhost.names("queues")) {
    const depth = await vhost.depth(queue);
    if (depth > 0) found[queue] = depth;
  }
  return found;
}
