// What commands read a topology from: a stack file, a definitions export or a management URL.

import type { Command } from "commander";
import { isUrl } from "../client/access";
import { type BrokerChoice, findBroker } from "../client/broker-target";
import { FileError, readDocument } from "../client/files";
import { BrokerError } from "../client/management";
import { readDefinitions, readVhostNames } from "../client/read";
import { findStack, planConfig, readStackFile } from "../client/stack-file";
import type { VhostPlan } from "../model/plan/combine";
import type { StackPlan } from "../model/plan/stack";
import type { Definitions } from "../model/rabbitmq/definitions";
import { DefinitionsError, looksLikeDefinitions, parseDefinitions } from "../model/rabbitmq/parse-export";
import { isPlainObject } from "../model/util/collections";
import { quote } from "../model/util/text";

export interface SourceVhost {
  definitions: Definitions;
  /** Only a stack file has one. */
  plan?: VhostPlan;
}

export type SourceOptions = BrokerChoice;

export function withSource(command: Command, stackHelp = "read what this stack declares"): Command {
  return command
    .argument("[source]", "a stack file, a definitions export or a management URL (default: RABBITMQ_ENDPOINT)")
    .option("--stack <name or file>", `${stackHelp}; with a URL, take the user, TLS and vhosts from it`)
    .option("--endpoint <url>", "a management URL, in place of the source");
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

export function listVhosts(vhosts: SourceVhost[]): string {
  const names = vhosts.slice(0, 20).map(({ definitions }) => quote(definitions.vhost));
  return (names.join(", ") || "none") + (vhosts.length > names.length ? " and more" : "");
}

const declaredIn = ({ vhosts }: StackPlan) => vhosts.map((plan) => ({ definitions: plan.definitions, plan }));

function readFile(file: string, vhost: string | undefined): SourceVhost[] {
  const content = readDocument(file);
  if (isPlainObject(content) && "config" in content) return declaredIn(readStackFile(file, content));
  if (!looksLikeDefinitions(content)) {
    throw new FileError(
      `${quote(file)} is neither a stack file, which has a config section, nor a definitions export, which has lists of queues and exchanges.`,
    );
  }
  try {
    return parseDefinitions(content, vhost).map((definitions) => ({ definitions }));
  } catch (error) {
    if (!(error instanceof DefinitionsError)) throw error;
    throw new FileError(`Cannot read the definitions in ${quote(file)}.\n${error.message}`);
  }
}

/** The vhost that was asked for, or the stack's, or else every one that the user can see. */
export async function readBroker(choice: BrokerChoice): Promise<SourceVhost[]> {
  const { management, vhosts, declared } = findBroker(choice);
  const names = choice.vhost === undefined && declared.size === 0 ? await readVhostNames(management) : vhosts;
  if (names.length === 0) {
    throw new BrokerError("forbidden", `User ${quote(management.access.username)} has no permissions on any vhost.`);
  }
  const read: SourceVhost[] = [];
  for (const name of names) read.push({ definitions: await readDefinitions(management, name) });
  return read;
}
