// The broker that a command works on, and what a stack declares there.

import { CONFIG_NAMESPACE, keysIn } from "../model/declaration/stack-config";
import type { VhostPlan } from "../model/plan/combine";
import { DEFAULT_VHOST } from "../model/rabbitmq/definitions";
import { accessForCommand } from "./access";
import { deriveAddress, type Listener, parseAddress } from "./amqp/address";
import type { AmqpTarget } from "./amqp/connection";
import { Management } from "./management";
import { accessInStack, findStack, planConfig } from "./stack-file";

export interface BrokerChoice {
  /** A stack's name or file. */
  stack?: string;
  /** A management URL, which may hold the user and password. */
  endpoint?: string;
  vhost?: string;
}

export interface BrokerTarget {
  management: Management;
  /** The one asked for, or the stack's. */
  vhosts: string[];
  /** What the stack declares, by vhost. */
  declared: ReadonlyMap<string, VhostPlan>;
}

export function findBroker({ stack: name, endpoint, vhost }: BrokerChoice): BrokerTarget {
  const stack = name === undefined ? undefined : findStack(name);
  // A program that declares its components itself has only the provider's settings in its config.
  const declares = stack && Object.keys(keysIn(CONFIG_NAMESPACE, stack.config)).length > 0;
  const declared = new Map((declares ? planConfig(stack).vhosts : []).map((plan) => [plan.definitions.vhost, plan]));
  const management = new Management(accessForCommand(endpoint, stack ? accessInStack(stack) : {}));
  const vhosts = vhost !== undefined ? [vhost] : declared.size > 0 ? [...declared.keys()] : [DEFAULT_VHOST];
  return { management, vhosts, declared };
}

export async function findAmqp(management: Management, vhost: string, override?: string): Promise<AmqpTarget> {
  const { access } = management;
  const given = override ? parseAddress(override) : undefined;
  const overview = await management.get<{ cluster_name?: string; node?: string; listeners?: Listener[] }>(["overview"]);
  return { address: given ?? deriveAddress(access.endpoint, overview), access, vhost, cluster: overview.cluster_name };
}
