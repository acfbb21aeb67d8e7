// What commands read a topology from: a stack file, a definitions export or a management URL.

import type { Command } from "commander";
import { isUrl } from "../client/access";
import { type BrokerChoice, type BrokerTarget, findBroker } from "../client/broker-target";
import { FileError, readDocument } from "../client/files";
import { BrokerError } from "../client/management";
import { readDefinitions, readVhostNames } from "../client/read";
import { readSourceFiles } from "../client/source-file";
import { findStack, planConfig, readStackFile } from "../client/stack-file";
import type { VhostPlan } from "../model/plan/combine";
import { combineStacks } from "../model/plan/several-stacks";
import type { StackPlan } from "../model/plan/stack";
import type { Definitions } from "../model/rabbitmq/definitions";
import { DefinitionsError, looksLikeDefinitions, parseDefinitions } from "../model/rabbitmq/parse-export";
import { isPlainObject } from "../model/util/collections";
import { DeclarationError } from "../model/util/problems";
import { quote } from "../model/util/text";
import { repeated } from "./option-values";

export interface SourceVhost {
  definitions: Definitions;
  /** Only a stack file has one. */
  plan?: VhostPlan;
}

export type SourceOptions = BrokerChoice;

export interface SourcesOptions extends Omit<SourceOptions, "stack"> {
  stack?: string[];
}

export function withSource(command: Command, stackHelp = "read what this stack declares"): Command {
  return command
    .argument(
      "[source]",
      "a stack file, a definitions export, Kubernetes manifests or a management URL (default: RABBITMQ_ENDPOINT)",
    )
    .option("--stack <name or file>", `${stackHelp}; with a URL, take the user, TLS and vhosts from it`)
    .option("--endpoint <url>", "a management URL, in place of the source");
}

/** As `withSource`, for a command that takes several stacks as one. */
export function withSources(command: Command): Command {
  return command
    .argument(
      "[sources...]",
      "stack files or Kubernetes manifests, or a definitions export or a management URL (default: RABBITMQ_ENDPOINT)",
    )
    .option(
      "--stack <name or file>",
      "read what this stack declares (repeat it for several); with a URL, take the user, TLS and vhosts from it",
      repeated(String),
    )
    .option("--endpoint <url>", "a management URL, in place of the source");
}

/** As `readSource`, but several stacks may be given, which are taken to be on one broker. */
export async function readSources(sources: string[], options: SourcesOptions = {}): Promise<SourceVhost[]> {
  const { stack: stacks = [], endpoint, vhost } = options;
  if (sources.length <= 1 && stacks.length <= 1) return readSource(sources[0], { ...options, stack: stacks[0] });
  if (endpoint !== undefined || sources.some(isUrl)) {
    throw new Error("A broker is a source on its own. Give one URL and at most one --stack, or stack files alone.");
  }
  const manifests = stacks.length === 0 ? readSourceFiles(sources) : undefined;
  if (manifests !== undefined) return onlyVhost(exportedIn(sources.join(", "), manifests, vhost), vhost);
  const parts = [
    ...sources.map((file) => ({ name: file, plan: naming(file, () => readOnlyStack(file)) })),
    ...stacks.map((name) => ({ name, plan: naming(name, () => planConfig(findStack(name))) })),
  ];
  return onlyVhost(declaredIn({ vhosts: combineStacks(parts) }), vhost);
}

function readOnlyStack(file: string): StackPlan {
  const content = readDocument(file);
  if (isStackFile(content) || !looksLikeDefinitions(content)) return readStackFile(file, content);
  throw new FileError(
    `${quote(file)} is a definitions export. Only stack files, or only manifests, can be taken together.`,
  );
}

/** A declaration's problems give only a path, which does not say which of several files has them. */
export function naming<Result>(file: string, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof DeclarationError)) throw error;
    throw new FileError(`In ${quote(file)}:\n${error.message}`);
  }
}

/** Each vhost of a source, by name, or only the one asked for. */
export async function readSource(source: string | undefined, options: SourceOptions = {}): Promise<SourceVhost[]> {
  const { stack, endpoint, vhost } = options;
  if (source !== undefined && (endpoint !== undefined || (stack !== undefined && !isUrl(source)))) {
    throw new Error(`Give either a source or ${endpoint === undefined ? "--stack" : "--endpoint"}, not both.`);
  }
  if (source !== undefined) {
    return isUrl(source) ? readBroker({ ...options, endpoint: source }) : onlyVhost(readFile(source, vhost), vhost);
  }
  if (stack !== undefined && endpoint === undefined) return onlyVhost(declaredIn(planConfig(findStack(stack))), vhost);
  if (endpoint !== undefined || process.env.RABBITMQ_ENDPOINT) return readBroker(options);
  throw new Error("Give a source: a stack file, a definitions export, a management URL, or --stack.");
}

function onlyVhost(vhosts: SourceVhost[], vhost: string | undefined): SourceVhost[] {
  if (vhost === undefined) return vhosts;
  const chosen = vhosts.filter(({ definitions }) => definitions.vhost === vhost);
  if (chosen.length > 0) return chosen;
  throw new Error(`The source has no vhost ${quote(vhost)}. It has ${listVhosts(vhosts)}.`);
}

export function listVhosts(vhosts: Pick<SourceVhost, "definitions">[]): string {
  const names = vhosts.slice(0, 20).map(({ definitions }) => quote(definitions.vhost));
  return (names.join(", ") || "none") + (vhosts.length > names.length ? " and more" : "");
}

const declaredIn = ({ vhosts }: Pick<StackPlan, "vhosts">) =>
  vhosts.map((plan) => ({ definitions: plan.definitions, plan }));

export const isStackFile = (content: unknown) => isPlainObject(content) && "config" in content;

function readFile(file: string, vhost: string | undefined): SourceVhost[] {
  const content = readSourceFiles([file]);
  return isStackFile(content) ? declaredIn(readStackFile(file, content)) : exportedIn(file, content, vhost);
}

function exportedIn(file: string, content: unknown, vhost: string | undefined): SourceVhost[] {
  return fromExport(file, content, (json) => parseDefinitions(json, vhost).map((definitions) => ({ definitions })));
}

/** For the content of a file that is not a stack's. */
export function fromExport<Result>(
  file: string,
  content: unknown,
  parse: (json: Record<string, unknown>) => Result,
): Result {
  if (!looksLikeDefinitions(content)) {
    throw new FileError(
      `${quote(file)} is neither a stack file, which has a config section, nor a definitions export, which has lists of queues and exchanges.`,
    );
  }
  try {
    return parse(content);
  } catch (error) {
    if (!(error instanceof DefinitionsError)) throw error;
    throw new FileError(`Cannot read the definitions in ${quote(file)}.\n${error.message}`);
  }
}

/** The vhost that was asked for, or the stack's, or else every one that the user can see. */
export async function readBroker(choice: BrokerChoice): Promise<SourceVhost[]> {
  const target = findBroker(choice);
  const read: SourceVhost[] = [];
  for (const name of await vhostsToRead(target, choice))
    read.push({ definitions: await readDefinitions(target.management, name) });
  return read;
}

export async function vhostsToRead(
  { management, vhosts, declared }: BrokerTarget,
  { vhost }: BrokerChoice,
): Promise<string[]> {
  const names = vhost === undefined && declared.size === 0 ? await readVhostNames(management) : vhosts;
  if (names.length > 0) return names;
  throw new BrokerError("forbidden", `User ${quote(management.access.username)} has no permissions on any vhost.`);
}
