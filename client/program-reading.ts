// From what a program has constructed to its plan, its plain resources and its broker.

import { type Plain, ROUTING_TYPES, routingInputs } from "../model/change/plain-overlay";
import { DECLARING, RESOURCE_TYPES } from "../model/change/state";
import { planBroker, versionOfImage } from "../model/declaration/broker";
import { type Constructed, declaringIn, isBroker, type ReadingReply } from "../model/declaration/constructed";
import { planProgram } from "../model/plan/program";
import type { StackPlan } from "../model/plan/stack";
import { groupBy, without } from "../model/util/collections";
import { DeclarationError } from "../model/util/problems";
import { quote } from "../model/util/text";
import { ProgramError, type ProgramOptions } from "./run-program";
import {
  accessInStack,
  accessOfProvider,
  accessToBroker,
  declaresInConfig,
  type StackAccess,
  type StackConfig,
} from "./stack-file";
import { passing, secretIn } from "./stand-ins";

export interface StackOptions extends ProgramOptions {
  /** The one to read, of a program that has several brokers. */
  provider?: string;
}

export interface Declared {
  plan: StackPlan;
  plain: Plain[];
  /** What may make it differ from what Pulumi would deploy. */
  doubts: string[];
  /** For a program, the components that it has constructed, such as "Topology shop". */
  components?: string[];
  /** Why it may be that the program declares nothing, where it does not. */
  whyEmpty?: string;
}

export interface Reading {
  /** Throws a `ProgramError` if the program cannot be read. */
  declared(): Declared;
  access(): StackAccess;
}

const DEFAULT_PROVIDER = "default";

/** Where the declaration cannot be had, the way to the broker may still be known. */
export async function fromProgram(
  read: Promise<ReadingReply>,
  config: StackConfig,
  options: StackOptions,
): Promise<Reading> {
  let reply: ReadingReply, providers: Set<string | undefined>;
  try {
    reply = await read;
    providers = chooseProviders(reply, options.provider);
  } catch (error) {
    if (!(error instanceof ProgramError)) throw error;
    return {
      declared() {
        throw error;
      },
      access: () => accessInStack(config),
    };
  }
  const broker = reply.constructed.find((one) => isBroker(one) && providers.has(one.provider));
  return {
    declared: () => declaredBy(reply, providers, broker, config, options),
    access() {
      if (broker !== undefined) return accessToBroker(config, broker.name, withSecureValues(broker));
      const [name = DEFAULT_PROVIDER] = providers;
      const settings = Object.entries(settingsOf(reply, name) ?? {}).filter(([, value]) => !secretIn(value));
      const isInConfig = name === DEFAULT_PROVIDER && settings.length === 0;
      return isInConfig ? accessInStack(config) : accessOfProvider(config, Object.fromEntries(settings));
    },
  };
}

function settingsOf({ registered }: ReadingReply, provider: string | undefined) {
  return registered.find(({ type, name }) => type === "pulumi:providers:rabbitmq" && name === provider)?.inputs;
}

/** A `Broker`'s arguments, as a stack file would have them. */
function withSecureValues({ args }: Constructed): Record<string, unknown> {
  const isHidden = (value: unknown) => value === null || secretIn(value) !== undefined;
  const { password, ...rest } = args;
  const known = Object.entries(rest).filter(([, value]) => !isHidden(value));
  return { ...Object.fromEntries(known), password: isHidden(password) ? { secure: "" } : password };
}

/** Those of one broker, with undefined for the default provider. */
function chooseProviders(reply: ReadingReply, wanted: string | undefined): Set<string | undefined> {
  const components = declaringIn(reply);
  const used = new Set(
    (components.length > 0 ? components : reply.registered.filter(isPlain)).map((one) => one.provider),
  );
  const brokers = [...groupBy(used, (name) => settingsOf(reply, name)?.endpoint ?? name).values()];
  const chosen = brokers.filter(
    (names) => wanted === undefined || names.some((name = DEFAULT_PROVIDER) => name === wanted),
  );
  if (chosen.length === 1 || used.size === 0) return new Set(chosen[0]);
  const names = [...used].map((name = DEFAULT_PROVIDER) => quote(name)).sort();
  if (wanted !== undefined)
    throw new Error(`The program has no provider ${quote(wanted)}. It has ${names.join(", ")}.`);
  throw new ProgramError(
    `The program may deploy to several brokers. Choose one with --provider, from ${names.join(", ")}.`,
  );
}

const isPlain = ({ type }: Plain) => ROUTING_TYPES.includes(type);

function declaredBy(
  reply: ReadingReply,
  providers: Set<string | undefined>,
  broker: Constructed | undefined,
  config: StackConfig,
  { given = {} }: StackOptions,
): Declared {
  const { registered, unanswered } = reply;
  const all = declaringIn(reply);
  if (registered.filter(({ type }) => DECLARING.includes(type)).length > all.length) {
    throw new ProgramError(
      "The stack has components of a release before 0.3.0, which do not say what they declare. Upgrade it, or give a stack file.",
    );
  }
  const components = all.filter(({ provider }) => providers.has(provider)).map((one) => settled(one, given));
  // A plain resource that takes its vhost from an output most likely has the components'.
  const [vhost, another] = new Set(components.flatMap((one) => (one.unknownVhostOf ? one.args.vhost : [])));
  const plain = registered
    .filter((one) => isPlain(one) && providers.has(one.provider))
    .map(({ type, name, inputs }) => {
      const placed = inputs.vhost === null && vhost && !another ? { ...inputs, vhost } : inputs;
      return { type, name, inputs: routingInputs(type, placed) };
    });
  const vague = plain.filter(isVague);
  const doubts = [
    ...(vague.length > 0
      ? [
          `Left out, since only a deployment knows their settings: the plain resources ${vague.map(({ name }) => quote(name)).join(", ")}.`,
        ]
      : []),
    ...(config.hasEnvironment
      ? ["The stack's environment was not read. Pass any config that it gives with --given."]
      : []),
    ...unanswered.map(
      (name) =>
        `The program asked ${quote(name)}, and got nothing. If the topology depends on that, pass ${passing(name, "JSON")}.`,
    ),
  ];
  const whyEmpty =
    all.length === 0 && !declaresInConfig(config)
      ? "The program constructs no component of rabbitmq-topology. One that it constructs in an apply, on an output that only a deployment knows, is not seen."
      : undefined;
  try {
    const release = broker && versionOfImage(planBroker(withSecureValues(broker)).image);
    return {
      plan: planProgram(components, broker?.args.image === null ? undefined : release),
      plain: without(plain, vague),
      components: all.map(({ className, name }) => `${className} ${name}`),
      doubts,
      whyEmpty,
    };
  } catch (error) {
    throw error instanceof DeclarationError ? new ProgramError(error.message) : error;
  }
}

/** Pulumi makes up a name that is left out. */
function isVague({ type, inputs }: Plain): boolean {
  const isUnnamed = inputs.name === undefined && type !== RESOURCE_TYPES.binding;
  return isUnnamed || secretIn(inputs) !== undefined || hasNull(inputs);
}

const hasNull = (value: unknown): boolean =>
  value === null || (typeof value === "object" && Object.values(value).some(hasNull));

/** With a vhost that the user has given, where it is unknown. */
function settled(component: Constructed, given: Record<string, string>): Constructed {
  const { name, args, unknownVhostOf } = component;
  if (unknownVhostOf === undefined) return component;
  const key = `${unknownVhostOf}.vhost`;
  if (Object.hasOwn(given, key)) return { ...component, args: { ...args, vhost: given[key] } };
  throw new ProgramError(
    `The vhost of ${quote(name)} is an output that only a deployment knows. Pass ${passing(key, "NAME")}.`,
  );
}
