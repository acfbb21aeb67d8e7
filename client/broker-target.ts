// The broker that a command works on, and what a stack declares there.

import type { VhostPlan } from "../model/plan/combine";
import { VhostIndex } from "../model/rabbitmq/routing/vhost";
import { quote } from "../model/util/text";
import { deriveAddress, type Listener, parseAddress } from "./amqp/address";
import type { AmqpTarget } from "./amqp/connection";
import { Management } from "./management";

export interface BrokerTarget {
  management: Management;
  /** The one asked for, or the stack's. */
  vhosts: string[];
  /** What the stack declares, by vhost. */
  declared: ReadonlyMap<string, VhostPlan>;
}

export function vhostOf({ vhosts, declared }: BrokerTarget, queue: string): string {
  const having = vhosts.filter((vhost) => {
    const plan = declared.get(vhost);
    return plan && new VhostIndex(plan.definitions).queues.has(queue);
  });
  const [only, ...others] = having.length > 0 ? having : vhosts;
  if (only !== undefined && others.length === 0) return only;
  throw new Error(
    `Queue ${quote(queue)} could be in vhost ${[only, ...others].map(quote).join(" or ")}. Give --vhost.`,
  );
}

export async function findAmqp(management: Management, vhost: string, override?: string): Promise<AmqpTarget> {
  const { access } = management;
  const given = override ? parseAddress(override) : undefined;
  const overview = await management.get<{ cluster_name?: string; node?: string; listeners?: Listener[] }>(["overview"]);
  return { address: given ?? deriveAddress(access.endpoint, overview), access, vhost, cluster: overview.cluster_name };
}
