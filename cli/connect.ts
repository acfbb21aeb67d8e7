// Which broker a command talks to, as whom, and in which vhosts.

import { existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Command, Option } from "commander";
import { AMQP_VARIABLE } from "../client/amqp/address";
import type { BrokerTarget } from "../client/broker-target";
import { accessFromEnvironment, type BrokerAccess, Management } from "../client/management";
import { readStackFile, type StackFile } from "../client/stack-file";
import { planBroker } from "../model/declaration/broker";
import { BROKER_ADDRESS, GUEST } from "../model/declaration/broker-settings";
import { DEFAULT_VHOST } from "../model/rabbitmq/definitions";
import { quote } from "../model/util/text";

export interface ConnectOptions {
  stack?: string;
  endpoint?: string;
  vhost?: string;
  amqp?: string;
  json?: boolean;
}

export function withBrokerOptions(command: Command): Command {
  return command
    .option("--stack <name or file>", "take the broker and the vhost from this stack's config")
    .option("--endpoint <url>", "the management API (default: the stack's, or RABBITMQ_ENDPOINT)")
    .option("--vhost <name>", 'the vhost (default: the stack\'s, or "/")')
    .option("--json", "print the report as JSON");
}

export function withAmqpOptions(command: Command): Command {
  const amqp = new Option("--amqp <url>", "the AMQP address, if it is not on the management API's host and own port");
  return withBrokerOptions(command).addOption(amqp.env(AMQP_VARIABLE));
}

/** A name is looked for as Pulumi would: here, then in each folder above. */
function stackPath(stack: string): string {
  if (/\.(ya?ml|json)$/.test(stack) || statSync(stack, { throwIfNoEntry: false })?.isFile()) return stack;
  const file = `Pulumi.${stack.slice(stack.lastIndexOf("/") + 1)}`;
  for (let folder = process.cwd(); ; folder = dirname(folder)) {
    const found = ["yaml", "yml"].map((ending) => resolve(folder, `${file}.${ending}`)).find(existsSync);
    if (found !== undefined) return found;
    if (folder === dirname(folder) || existsSync(resolve(folder, "Pulumi.yaml"))) {
      throw new Error(`There is no ${quote(`${file}.yaml`)} in this project. Give a stack's name, or its file.`);
    }
  }
}

/** A secret is ciphertext without Pulumi, so it counts as not given. */
const plain = (value: unknown) => (typeof value === "string" || typeof value === "number" ? String(value) : undefined);

function accessInStack({ broker, provider }: StackFile, folder: string): Partial<BrokerAccess> {
  if (broker !== undefined) {
    const { address, ports, username = GUEST, password = GUEST } = planBroker(broker);
    const endpoint = `http://${address === "0.0.0.0" ? BROKER_ADDRESS : address}:${ports.management}`;
    return { endpoint, username: plain(username), password: plain(password) };
  }
  const file = (value: unknown) => (typeof value === "string" ? resolve(folder, value) : undefined);
  return {
    endpoint: plain(provider.endpoint),
    username: plain(provider.username),
    password: plain(provider.password),
    insecure: provider.insecure === undefined ? undefined : provider.insecure === true || provider.insecure === "true",
    cacertFile: file(provider.cacertFile),
    clientcertFile: file(provider.clientcertFile),
    clientkeyFile: file(provider.clientkeyFile),
    proxy: plain(provider.proxy),
  };
}

const originOf = (endpoint: string) => URL.parse(endpoint)?.origin.replace("//localhost", `//${BROKER_ADDRESS}`);

function chooseAccess(options: ConnectOptions, stack: Partial<BrokerAccess>): BrokerAccess {
  const env = accessFromEnvironment();
  const endpoint = options.endpoint ?? stack.endpoint ?? env.endpoint;
  if (endpoint === undefined) {
    throw new Error(
      "No broker is named. Set RABBITMQ_ENDPOINT, RABBITMQ_USERNAME and RABBITMQ_PASSWORD, or give --stack.",
    );
  }
  // An unescaped `/` in a password ends the host early, and leaves the password where it would be printed.
  if ([endpoint, env.endpoint].some((given) => given?.includes("@"))) {
    throw new Error("Leave the user and password out of the endpoint. Set RABBITMQ_USERNAME and RABBITMQ_PASSWORD.");
  }
  if (options.endpoint === undefined && env.endpoint !== undefined && originOf(env.endpoint) !== originOf(endpoint)) {
    throw new Error(
      `The stack's broker is ${quote(originOf(endpoint))}, but RABBITMQ_ENDPOINT is ${quote(originOf(env.endpoint))}. ` +
        "Unset the variable, or choose with --endpoint.",
    );
  }

  // An operator's own login comes before the stack's, which is the one that deploys.
  const username = env.username ?? stack.username;
  const password = env.password ?? (username === stack.username ? stack.password : undefined);
  if (username === undefined) throw new Error("No user is named. Set RABBITMQ_USERNAME and RABBITMQ_PASSWORD.");
  if (password === undefined) {
    throw new Error(
      `Set RABBITMQ_PASSWORD to the password of ${quote(username)}. Only Pulumi can read a stack's secrets.`,
    );
  }
  const given = Object.fromEntries(Object.entries(stack).filter(([, value]) => value !== undefined));
  return { ...env, ...given, endpoint, username, password };
}

export function findBroker(options: ConnectOptions): BrokerTarget {
  const path = options.stack === undefined ? undefined : stackPath(options.stack);
  const stack = path === undefined ? undefined : readStackFile(path);
  const management = new Management(chooseAccess(options, stack && path ? accessInStack(stack, dirname(path)) : {}));
  const declared = new Map((stack?.vhosts ?? []).map((plan) => [plan.definitions.vhost, plan]));
  const used = [...declared.keys()];
  const vhosts = options.vhost !== undefined ? [options.vhost] : used.length > 0 ? used : [DEFAULT_VHOST];
  return { management, vhosts, declared };
}
