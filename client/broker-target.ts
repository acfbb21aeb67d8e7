// The broker that a command works on, and what a stack declares there.

import { CONFIG_NAMESPACE, keysIn } from "../model/declaration/stack-config";
import { Scope } from "../model/monitoring/scope";
import type { VhostPlan } from "../model/plan/combine";
import { DEFAULT_VHOST, type Definitions, emptyDefinitions } from "../model/rabbitmq/definitions";
import type { StackName } from "../model/rabbitmq/records";
import { VhostIndex } from "../model/rabbitmq/routing/vhost";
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
  /** Which stack it is, to find among a vhost's records. */
  stack?: StackName;
}

export function findBroker({ stack: name, endpoint, vhost }: BrokerChoice): BrokerTarget {
  const stack = name === undefined ? undefined : findStack(name);
  // A program that declares its components itself has only the provider's settings in its config.
  const declares = stack && Object.keys(keysIn(CONFIG_NAMESPACE, stack.config)).length > 0;
  const declared = new Map((declares ? planConfig(stack).vhosts : []).map((plan) => [plan.definitions.vhost, plan]));
  const management = new Management(accessForCommand(endpoint, stack ? accessInStack(stack) : {}));
  const vhosts = vhost !== undefined ? [vhost] : declared.size > 0 ? [...declared.keys()] : [DEFAULT_VHOST];
  const [first, ...rest] = name?.split("/") ?? [];
  return {
    management,
    vhosts,
    declared,
    stack: stack && {
      organization: rest.length > 0 && rest.at(-1) === stack.name ? first : undefined,
      project: stack.project,
      name: stack.name,
    },
  };
}

/** The part of a vhost that a command is to report on and change. */
export function scopeOf({ declared, stack }: BrokerTarget, live: Definitions): Scope {
  const nothing = declared.size > 0 ? emptyDefinitions(live.vhost) : undefined;
  return new Scope(new VhostIndex(live), declared.get(live.vhost)?.definitions ?? nothing, stack);
}

export async function findAmqp(management: Management, vhost: string, override?: string): Promise<AmqpTarget> {
  const { access } = management;
  const given = override ? parseAddress(override) : undefined;
  const overview = await management.get<{ cluster_name?: string; node?: string; listeners?: Listener[] }>(["overview"]);
  return { address: given ?? deriveAddress(access.endpoint, overview), access, vhost, cluster: overview.cluster_name };
}
