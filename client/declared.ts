// What a stack declares, and how it reaches its broker: from its file, its program, or its exported state.

import { dirname } from "node:path";
import { type Plain, ROUTING_TYPES, routingInputs } from "../model/change/plain-overlay";
import { DECLARING } from "../model/change/state";
import { planBroker, versionOfImage } from "../model/declaration/broker";
import type { Constructed, ReadingReply } from "../model/declaration/constructed";
import { planProgram } from "../model/plan/program";
import type { StackPlan } from "../model/plan/stack";
import type { StackName } from "../model/rabbitmq/records";
import { groupBy } from "../model/util/collections";
import { DeclarationError } from "../model/util/problems";
import { shellWord } from "../model/util/shell";
import { printable, quote } from "../model/util/text";
import { readStackDocument } from "./files";
import { findProject } from "./project";
import { mayConstruct, passing, ProgramError, type ProgramOptions, runProgram, secretIn } from "./run-program";
import { isStackExport, readStackExport } from "./stack-export";
import {
  accessInStack,
  accessOfProvider,
  accessToBroker,
  declaresInConfig,
  findStackFile,
  onlyStackFile,
  planConfig,
  type StackAccess,
  type StackConfig,
  stackConfigOf,
} from "./stack-file";

export interface StackOptions extends ProgramOptions {
  /** The one to read, of a program that has several brokers. */
  provider?: string;
}

export interface Declared {
  plan: StackPlan;
  plain: Plain[];
  /** What may make it differ from what Pulumi would deploy. */
  doubts: string[];
  /** Why it may be that the program declares nothing, where it does not. */
  whyEmpty?: string;
}

export interface OpenedStack {
  name: StackName;
  /** Throws a `ProgramError` if the program cannot be read. */
  declared(): Declared;
  access(): StackAccess;
}

const DEFAULT_PROVIDER = "default";

/** Runs the program, if the stack has one that may construct components. With no `stack`, the folder must have only one. */
export function openStack(stack: string | undefined, options: StackOptions, folder = "."): OpenedStack {
  const file = stack === undefined ? onlyStackFile(folder) : findStackFile(stack, folder);
  const content = readStackDocument(file);
  if (isStackExport(content)) return openExport(file, content, options);

  const [first, ...rest] = stack?.split("/") ?? [];
  const found = stackConfigOf(
    file,
    content,
    findProject(dirname(file)) ?? (file === stack ? undefined : findProject(folder)),
  );
  const config = { ...found, organization: rest.length > 0 && rest.at(-1) === found.name ? first : undefined };
  const { project, organization } = config;
  const name = { organization, project: project?.name, name: config.name };
  if (project?.runtime.name === "nodejs" && mayConstruct(project))
    return { name, ...fromProgram(() => runProgram(config, project, options), config, options) };

  function declared(): Declared {
    if (declaresInConfig(config)) return { plan: planConfig(config), plain: [], doubts: [] };
    const { name: language = "nodejs" } = project?.runtime ?? {};
    throw new ProgramError(
      language === "nodejs"
        ? `${quote(file)} has no rabbitmq-topology:topologies, and no program that constructs components was found.`
        : `Only a Node program can be read, and this one's runtime is ${quote(language)}. For what was last deployed, run ` +
            `pulumi stack export --stack ${printable(shellWord(config.name ?? ""))} > state.json, and give --stack state.json.`,
    );
  }
  return { name, declared, access: () => accessInStack(config) };
}

export function openExport(file: string, content: unknown, options: StackOptions): OpenedStack {
  const { project, stack, ...reply } = readStackExport(file, content);
  const folders = { program: dirname(file), root: dirname(file) };
  return { name: { project, name: stack }, ...fromProgram(() => reply, { config: {}, folders }, options) };
}

/** Where the declaration cannot be had, the way to the broker may still be known. */
function fromProgram(read: () => ReadingReply, config: StackConfig, options: StackOptions): Omit<OpenedStack, "name"> {
  let reply: ReadingReply;
  try {
    reply = read();
  } catch (error) {
    if (!(error instanceof ProgramError)) throw error;
    return {
      declared() {
        throw error;
      },
      access: () => accessInStack(config),
    };
  }
  const providers = chooseProviders(reply, options.provider);
  const broker = reply.constructed.find(({ className, provider }) => className === "Broker" && providers.has(provider));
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
  const components = reply.constructed.filter(({ className }) => className !== "Broker");
  const used = new Set(
    (components.length > 0 ? components : reply.registered.filter(isPlain)).map((one) => one.provider),
  );
  const brokers = [...groupBy(used, (name) => settingsOf(reply, name)?.endpoint ?? name).values()];
  const chosen = brokers.filter(
    (names) => wanted === undefined || names.some((name = DEFAULT_PROVIDER) => name === wanted),
  );
  if (chosen.length === 1 || used.size === 0) return new Set(chosen[0]);
  const names = [...used].map((name = DEFAULT_PROVIDER) => quote(name)).sort();
  const cause =
    wanted === undefined ? "The program may deploy to several brokers" : `It has no provider ${quote(wanted)}`;
  throw new Error(`${cause}. Choose one with --provider, from ${names.join(", ")}.`);
}

const isPlain = ({ type }: Plain) => ROUTING_TYPES.includes(type);

function declaredBy(
  { constructed, registered, unanswered }: ReadingReply,
  providers: Set<string | undefined>,
  broker: Constructed | undefined,
  config: StackConfig,
  { given = {} }: StackOptions,
): Declared {
  const all = constructed.filter(({ className }) => className !== "Broker");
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
  const { true: vague = [], false: known = [] } = Object.fromEntries(groupBy(plain, (one) => String(isVague(one))));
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
      plain: known,
      doubts,
      whyEmpty,
    };
  } catch (error) {
    throw error instanceof DeclarationError ? new ProgramError(error.message) : error;
  }
}

/** Pulumi makes up a name that is left out. */
function isVague({ type, inputs }: Plain): boolean {
  const isUnnamed = inputs.name === undefined && !type.endsWith(":Binding");
  return isUnnamed || secretIn(inputs) !== undefined || hasNull(inputs);
}

const hasNull = (value: unknown): boolean =>
  value === null || (typeof value === "object" && Object.values(value).some(hasNull));

/** With a vhost that the user has given, where it is unknown. */
function settled(component: Constructed, given: Record<string, string>): Constructed {
  const { name, args, unknownVhostOf } = component;
  const secret = secretIn(args);
  if (secret !== undefined)
    throw new ProgramError(
      `${quote(name)} depends on the secret ${quote(secret)}, which only Pulumi can read. Pass ${passing(secret)}.`,
    );
  if (unknownVhostOf === undefined) return component;
  const key = `${unknownVhostOf}.vhost`;
  if (Object.hasOwn(given, key)) return { ...component, args: { ...args, vhost: given[key] } };
  throw new ProgramError(
    `The vhost of ${quote(name)} is an output that only a deployment knows. Pass ${passing(key, "NAME")}.`,
  );
}
