// The broker that a command works on, and what a stack declares there.

import { CONFIG_NAMESPACE, keysIn } from "../model/declaration/stack-config";
import { Scope } from "../model/monitoring/scope";
import type { VhostPlan } from "../model/plan/combine";
import { DEFAULT_VHOST, type Definitions, emptyDefinitions } from "../model/rabbitmq/definitions";
import { fits, type StackName } from "../model/rabbitmq/records";
import { VhostIndex } from "../model/rabbitmq/routing/vhost";
import { quote } from "../model/util/text";
import { accessForCommand } from "./access";
import { deriveAddress, type Listener, parseAddress } from "./amqp/address";
import type { AmqpTarget } from "./amqp/connection";
import { Management } from "./management";
import { readRecordedStacks } from "./read";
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
  const { amqpPort, ...settings } = stack ? accessInStack(stack) : {};
  const management = new Management(accessForCommand(endpoint, settings), endpoint ? undefined : amqpPort);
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

/** Where a stack's program declares the components, only the broker's records say which vhosts they are in. */
export async function findDeployed(choice: BrokerChoice): Promise<BrokerTarget> {
  const target = findBroker(choice);
  const { management, declared, stack: told } = target;
  // With less of its name, it could be taken for another team's stack.
  if (choice.vhost !== undefined || declared.size > 0 || !told?.project || !told.name) return target;
  const found = (await readRecordedStacks(management)).filter(({ stack }) => fits(told, stack));
  const stacks = [...new Set(found.map(({ stack }) => stack))].sort();
  if (stacks.length > 1)
    throw new Error(`The broker has the stacks ${stacks.map(quote).join(" and ")}. Give --stack the whole name.`);
  return found.length > 0 ? { ...target, vhosts: found.map(({ vhost }) => vhost).sort() } : target;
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
  const derived = deriveAddress(access.endpoint, overview);
  return {
    address: given ?? { ...derived, port: management.amqpPort ?? derived.port },
    access,
    vhost,
    cluster: overview.cluster_name,
  };
}
