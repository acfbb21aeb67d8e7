// What commands read a topology from: a stack, a definitions export or a management URL.

import { statSync } from "node:fs";
import type { Command } from "commander";
import { isUrl } from "../client/access";
import { type BrokerChoice, type BrokerTarget, findBroker } from "../client/broker-target";
import { type Declared, type OpenedStack, openExport, openStack } from "../client/declared";
import { FileError, readStackDocument } from "../client/files";
import { BrokerError } from "../client/management";
import { pulumiFileIn } from "../client/project";
import { readDefinitions, readVhostNames } from "../client/read";
import { readSourceFiles } from "../client/source-file";
import { isStackExport } from "../client/stack-export";
import { isStackFile, readStackFile } from "../client/stack-file";
import { besidePlain, type Plain, vhostOfPlain } from "../model/change/plain-overlay";
import { combinePlans, type VhostPlan } from "../model/plan/combine";
import { combineStacks, type NamedStack } from "../model/plan/several-stacks";
import type { Definitions } from "../model/rabbitmq/definitions";
import { DefinitionsError, looksLikeDefinitions, parseDefinitions } from "../model/rabbitmq/parse-export";
import { without } from "../model/util/collections";
import { DeclarationError } from "../model/util/problems";
import { quote } from "../model/util/text";
import { repeated } from "./option-values";
import { withProgramOptions } from "./program-options";
import { warn } from "./report";

export interface SourceVhost {
  /** For a program, with what its plain resources hold. */
  definitions: Definitions;
  /** Only a stack has one. */
  plan?: VhostPlan;
}

export type SourceOptions = BrokerChoice;

export interface SourcesOptions extends Omit<SourceOptions, "stack"> {
  stack?: string[];
}

const READS_STACK = "read what this stack declares, and run its program";

export function withSource(command: Command, stackHelp = READS_STACK): Command {
  command
    .argument(
      "[source]",
      "a project's folder, a stack file, a definitions export, Kubernetes manifests or a management URL (default: RABBITMQ_ENDPOINT)",
    )
    .option("--stack <name or file>", `${stackHelp}; with a URL, take the user, TLS and vhosts from it`)
    .option("--endpoint <url>", "a management URL, in place of the source");
  return withProgramOptions(command);
}

/** As `withSource`, for a command that takes several stacks as one. */
export function withSources(command: Command): Command {
  command
    .argument(
      "[sources...]",
      "projects' folders, stack files or Kubernetes manifests, or a definitions export or a management URL (default: RABBITMQ_ENDPOINT)",
    )
    .option(
      "--stack <name or file>",
      `${READS_STACK} (repeat it for several); with a URL, take the user, TLS and vhosts from it`,
      repeated(String),
    )
    .option("--endpoint <url>", "a management URL, in place of the source");
  return withProgramOptions(command);
}

export function isProjectFolder(source: string): boolean {
  return Boolean(statSync(source, { throwIfNoEntry: false })?.isDirectory() && pulumiFileIn(source, "Pulumi"));
}

/** Says what may make it differ from what Pulumi would deploy. */
function declarationOf(stack: OpenedStack): Declared {
  const declared = stack.declared();
  const { whyEmpty, plain, doubts } = declared;
  if (whyEmpty !== undefined && plain.length === 0) throw new FileError([whyEmpty, ...doubts].join("\n"));
  for (const line of [whyEmpty ?? [], doubts].flat()) warn(line);
  return declared;
}

/** As `readSource`, but several stacks may be given, which are taken to be on one broker. */
export async function readSources(sources: string[], options: SourcesOptions = {}): Promise<SourceVhost[]> {
  const { stack: stacks = [], endpoint, vhost } = options;
  if (sources.length <= 1 && stacks.length <= 1) return readSource(sources[0], { ...options, stack: stacks[0] });
  if (endpoint !== undefined || sources.some(isUrl)) {
    throw new Error("A broker is a source on its own. Give one URL and at most one --stack, or stack files alone.");
  }
  const folders = sources.filter(isProjectFolder);
  const manifests = stacks.length + folders.length === 0 ? readSourceFiles(sources) : undefined;
  if (manifests !== undefined) return onlyVhost(exportedIn(sources.join(", "), manifests, vhost), vhost);
  const parts: (NamedStack & Pick<Declared, "plain">)[] = [];
  async function add(name: string, read: () => Promise<Pick<Declared, "plan" | "plain">>): Promise<void> {
    parts.push({ name, ...(await naming(name, read)) });
  }
  for (const file of without(sources, folders)) await add(file, () => readOnlyStack(file, options));
  for (const folder of folders.length > 0 || stacks.length === 0 ? folders : ["."]) {
    for (const stack of stacks.length > 0 ? stacks : [undefined]) {
      const name = [folder === "." ? [] : folder, stack ?? []].flat().join(" --stack ") || folder;
      await add(name, async () => declarationOf(await openStack(stack, options, folder)));
    }
  }
  const plain = parts.flatMap((part) => part.plain);
  return onlyVhost(declaredIn(combineStacks(parts), plain), vhost);
}

async function readOnlyStack(file: string, options: SourcesOptions): Promise<Pick<Declared, "plan" | "plain">> {
  const content = readStackDocument(file);
  if (isStackExport(content)) return declarationOf(await openExport(file, content, options));
  if (isStackFile(content) || !looksLikeDefinitions(content)) return { plan: readStackFile(file, content), plain: [] };
  throw new FileError(
    `${quote(file)} is a definitions export. Only stack files, or only manifests, can be taken together.`,
  );
}

/** A declaration's problems give only a path, which does not say which of several files has them. */
export async function naming<Result>(file: string, read: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await read();
  } catch (error) {
    if (!(error instanceof DeclarationError)) throw error;
    throw new FileError(`In ${quote(file)}:\n${error.message}`);
  }
}

/** Each vhost of a source, by name, or only the one asked for. */
export async function readSource(source: string | undefined, options: SourceOptions = {}): Promise<SourceVhost[]> {
  const { stack, endpoint, vhost } = options;
  if (source !== undefined && isUrl(source) && endpoint === undefined)
    return readBroker({ ...options, endpoint: source });
  const isFolder = source !== undefined && endpoint === undefined && isProjectFolder(source);
  if (source !== undefined && !isFolder && (endpoint ?? stack) !== undefined) {
    throw new Error(`Give either a source or ${endpoint === undefined ? "--stack" : "--endpoint"}, not both.`);
  }
  if (source !== undefined && !isFolder) return onlyVhost(await readFile(source, options), vhost);
  if (isFolder || (stack !== undefined && endpoint === undefined))
    return onlyVhost(vhostsOf(await openStack(stack, options, source)), vhost);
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

/** A vhost that has only plain resources has no plan. */
export function declaredIn(plans: VhostPlan[], plain: Plain[] = []): SourceVhost[] {
  const others = without(
    new Set(plain.map(vhostOfPlain)),
    plans.map(({ definitions }) => definitions.vhost),
  );
  return [
    ...plans.map((plan) => ({ definitions: besidePlain(plan, plain), plan })),
    ...others.sort().map((vhost) => ({ definitions: besidePlain(combinePlans(vhost, []), plain) })),
  ];
}

function vhostsOf(stack: OpenedStack): SourceVhost[] {
  const { plan, plain } = declarationOf(stack);
  return declaredIn(plan.vhosts, plain);
}

async function readFile(file: string, options: SourceOptions): Promise<SourceVhost[]> {
  const content = readSourceFiles([file]);
  if (isStackExport(content)) return vhostsOf(await openExport(file, content, options));
  return isStackFile(content)
    ? declaredIn(readStackFile(file, content).vhosts)
    : exportedIn(file, content, options.vhost);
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
  const target = await findBroker(choice);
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
