// A stack's config as the program would see it, read without Pulumi.

import { statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { dockerNameOf, planBroker } from "../model/declaration/broker";
import { BROKER_ADDRESS, GUEST } from "../model/declaration/broker-settings";
import { CONFIG_NAMESPACE, keysIn, PROVIDER_NAMESPACE } from "../model/declaration/stack-config";
import { planStack, type StackPlan } from "../model/plan/stack";
import { isPlainObject } from "../model/util/collections";
import { DeclarationError } from "../model/util/problems";
import { quote } from "../model/util/text";
import { accessSettings, type AccessSettings } from "./access";
import { FileError, readDocument } from "./files";
import { findProject, findUpwards, locate, type ProjectFolders, pulumiFileIn, type PulumiProject } from "./project";
import { publishedPorts } from "./ports";

export interface StackConfig {
  /** Every key has its namespace. A secret appears as `{ secure: ciphertext }`. */
  config: Record<string, unknown>;
  folders: ProjectFolders;
  /** Unknown for a file outside a project, or one that is not called `Pulumi.<stack>.yaml`. */
  project?: string;
  name?: string;
}

/** Plans our keys of a stack's config, for the program and the command line alike. */
export function planConfig({ config, folders }: StackConfig): StackPlan {
  const ours = keysIn(CONFIG_NAMESPACE, config);
  if (ours.extends === undefined) return planStack(ours);
  if (typeof ours.extends !== "string" || ours.extends === "") {
    throw new DeclarationError([
      { path: ["extends"], message: "Write the path of a YAML file, such as topologies.yaml." },
    ]);
  }
  const file = locate(ours.extends, folders);
  const shared = readDocument(file);
  if (!isPlainObject(shared)) throw new FileError(`${quote(file)} must hold a map of topologies by name.`);
  return planStack(ours, shared);
}

export function stackNameOf(file: string): string | undefined {
  return /^Pulumi\.(.+)\.(?:ya?ml|json)$/.exec(basename(file))?.[1];
}

function stackConfigOf(file: string, content: unknown, project = findProject(dirname(file))): StackConfig {
  const own = isPlainObject(content) && isPlainObject(content.config) ? content.config : undefined;
  if (own === undefined && Object.keys(project?.config ?? {}).length === 0) {
    throw new FileError(`${quote(file)} is not a stack file: it has no config section. Give a Pulumi.<stack>.yaml.`);
  }
  const entries = [project?.config, own].flatMap((config) => Object.entries(config ?? {}));
  const folder = resolve(dirname(file));
  return {
    config: Object.fromEntries(entries.map(([key, value]) => [fullKey(key, project), value])),
    folders: project ?? { program: folder, root: folder },
    project: project?.name,
    name: stackNameOf(file),
  };
}

/** Pulumi reads a key with no namespace as the project's own, and `a:config:b` as `a:b`. */
function fullKey(key: string, project: PulumiProject | undefined): string {
  return key.includes(":") ? key.replace(/^([^:]+):config:/, "$1:") : `${project?.name ?? ""}:${key}`;
}

/** `content` is the file's parsed YAML, for a caller that has it already. */
export function readStackFile(file: string, content: unknown = readDocument(file)): StackPlan {
  return planConfig(stackConfigOf(file, content));
}

/** The file that a stack file `extends`, and whether the stack file is where Pulumi would read it. */
export function sharedFileOf(file: string, content: unknown): { path: string; isInPlace: boolean } | undefined {
  const project = findProject(dirname(file));
  const { config, folders, name } = stackConfigOf(file, content, project);
  const { extends: shared } = keysIn(CONFIG_NAMESPACE, config);
  const folder = resolve(dirname(file));
  const isInPlace = name !== undefined && folder === (project?.stacks ?? folder);
  return typeof shared === "string" ? { path: locate(shared, folders), isInPlace } : undefined;
}

/** `stack` is a file, or a name as Pulumi takes it, with or without its organization and project. */
export function findStack(stack: string): StackConfig {
  if (/:\/\/|:.*@/.test(stack))
    throw new FileError("--stack takes a stack's name or file. Give a URL with --endpoint.");
  if (/\.(ya?ml|json)$/.test(stack) || statSync(stack, { throwIfNoEntry: false })?.isFile()) {
    return stackConfigOf(stack, readDocument(stack));
  }
  const base = `Pulumi.${stack.slice(stack.lastIndexOf("/") + 1)}`;
  const project = findProject(".");
  const file = project
    ? (pulumiFileIn(project.stacks, base) ?? pulumiFileIn(".", base))
    : findUpwards(process.cwd(), (folder) => pulumiFileIn(folder, base));
  if (file === undefined) {
    throw new FileError(`There is no ${quote(`${base}.yaml`)} in this project. Give a stack's name, or its file.`);
  }
  return stackConfigOf(file, readDocument(file), project);
}

/** How the stack reaches its broker: the one that it runs, or else the default provider's. */
export function accessInStack({ config, folders, project, name }: StackConfig): AccessSettings & { amqpPort?: number } {
  const ours = keysIn(CONFIG_NAMESPACE, config);
  if ("broker" in ours) {
    const { address, ports, username = GUEST, password = GUEST } = planBroker(ours.broker);
    const { management, amqp } = {
      ...ports,
      ...(project && name && publishedPorts(dockerNameOf(project, name, "broker"))),
    };
    const endpoint = `http://${address === "0.0.0.0" ? BROKER_ADDRESS : address}:${management}`;
    return { ...accessSettings({ endpoint, username, password }), amqpPort: amqp };
  }
  const settings = accessSettings(keysIn(PROVIDER_NAMESPACE, config));
  for (const key of ["cacertFile", "clientcertFile", "clientkeyFile"] as const) {
    if (settings[key]) settings[key] = locate(settings[key], folders);
  }
  return settings;
}
