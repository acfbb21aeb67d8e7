// What commands read a topology from: a stack file, a definitions export or a management URL.

import { unescape } from "node:querystring";
import { FileError, parseYaml, readText } from "../client/files";
import { accessFromEnvironment, BrokerError, Management } from "../client/management";
import { readDefinitions, readVhostNames } from "../client/read";
import { readStackFile } from "../client/stack-file";
import type { VhostPlan } from "../model/plan/combine";
import type { StackPlan } from "../model/plan/stack";
import type { Definitions } from "../model/rabbitmq/definitions";
import { DefinitionsError, looksLikeDefinitions, parseDefinitions } from "../model/rabbitmq/parse-export";
import { isPlainObject } from "../model/util/collections";
import { quote } from "../model/util/text";

export const SOURCE_HELP = "a stack file, a definitions export or a management URL";
/** YAML takes far longer to parse than JSON. */
const LARGEST_YAML_MIB = 4;

export interface SourceVhost {
  definitions: Definitions;
  /** Only a stack file has one. */
  plan?: VhostPlan;
}

export interface SourceOptions {
  vhost?: string;
}

function isUrl(source: string): boolean {
  return /^[a-z][a-z0-9+.-]+:\/\//i.test(source);
}

/** Each vhost of a source, by name, or only the one asked for. */
export async function readSource(source: string, { vhost }: SourceOptions = {}): Promise<SourceVhost[]> {
  return onlyVhost(isUrl(source) ? await readBroker(source, vhost) : readFile(source, vhost), vhost);
}

/** As `readSource`, for a command that takes only a stack file. */
export function readStackSource(file: string, { vhost }: SourceOptions = {}): SourceVhost[] {
  if (isUrl(file)) throw new FileError("This command takes a stack file, not a URL. Give a Pulumi.<stack>.yaml.");
  return onlyVhost(declaredIn(readStackFile(file, parseFile(file))), vhost);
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
  const content = parseFile(file);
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

function parseFile(file: string): unknown {
  // A URL with no scheme would otherwise be printed as the name of a missing file.
  if (/^[^/\\]+:[^/\\]*@/.test(file)) throw new FileError("Start a management URL with http:// or https://.");
  const text = readText(file);
  if (!/\S/.test(text)) throw new FileError(`${quote(file)} is empty.`);
  if (/^\s*[{[]/.test(text) || /\.json$/i.test(file)) {
    try {
      return JSON.parse(text);
    } catch (error) {
      if (!/\.ya?ml$/i.test(file)) throw new FileError(`${quote(file)} is not valid JSON${placeOf(error, text)}.`);
    }
  }
  if (text.length > LARGEST_YAML_MIB * 2 ** 20) {
    throw new FileError(
      `${quote(file)} is not JSON, and is larger than the limit of ${LARGEST_YAML_MIB} MiB for YAML.`,
    );
  }
  return parseYaml(file, text);
}

/** The parser's own message quotes the text, which may hold a password. */
function placeOf(error: unknown, text: string): string {
  const { message } = error as Error;
  const lineAt = (position: number) => `, at line ${text.slice(0, position).split("\n").length}`;
  const [, cause, position] = /^([^"]*?)(?: in JSON)? at position (\d+)/.exec(message) ?? [];
  if (cause !== undefined) return `${lineAt(Number(position))}: ${cause}`;
  if (message.startsWith("Unexpected end")) return ": it ends too soon";
  // The quotation is centred on the fault.
  const around = /, \.\.\."(.*)"(?:\.\.\.)? is not valid JSON$/s.exec(message)?.[1];
  const line = around === undefined ? "" : lineAt(text.indexOf(around) + 10);
  return `${line}: look for a comment, a comma before a bracket, or text without double quotes`;
}

async function readBroker(source: string, vhost: string | undefined): Promise<SourceVhost[]> {
  const management = managementAt(source);
  const vhosts: SourceVhost[] = [];
  for (const name of vhost === undefined ? await readVhostNames(management) : [vhost]) {
    vhosts.push({ definitions: await readDefinitions(management, name) });
  }
  if (vhosts.length > 0) return vhosts;
  throw new BrokerError("forbidden", `User ${quote(management.access.username)} has no permissions on any vhost.`);
}

function managementAt(source: string): Management {
  const url = URL.parse(source);
  // An unescaped `/`, `#` or `?` in a password ends the host early, and leaves the password where it would be printed.
  if (url === null || !/^https?:$/.test(url.protocol) || (url.pathname + url.search + url.hash).includes("@")) {
    throw new BrokerError(
      "address",
      "The source is not a management URL. Write one such as http://localhost:15672, with any password percent-encoded.",
    );
  }
  const access = accessFromEnvironment();
  const username = unescape(url.username) || access.username;
  const password = unescape(url.password) || access.password;
  if (username === undefined || password === undefined) {
    throw new BrokerError("unauthorized", `Set RABBITMQ_USERNAME and RABBITMQ_PASSWORD to read ${url.origin}.`);
  }
  return new Management({ ...access, endpoint: url.origin + url.pathname, username, password });
}
