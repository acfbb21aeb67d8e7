// A stack's config as the program would see it, read without Pulumi.

import { dirname, resolve } from "node:path";
import { DeclarationError } from "../model/util/problems";
import { CONFIG_KEYS, CONFIG_NAMESPACE, planStack, type StackPlan } from "../model/plan/stack";
import { quote } from "../model/util/text";
import { isPlainObject } from "../model/util/collections";
import { FileError, parseYaml, readText } from "./files";

export interface StackFile extends StackPlan {
  /** The `rabbitmq:` keys, without their namespace. A secret appears as `{ secure: ciphertext }`. */
  provider: Record<string, unknown>;
}

/** The keys of one namespace, without it. */
export function keysIn<T>(namespace: string, config: Record<string, T>): Record<string, T> {
  const prefix = `${namespace}:`;
  const entries = Object.entries(config).filter(([key]) => key.startsWith(prefix));
  return Object.fromEntries(entries.map(([key, value]) => [key.slice(prefix.length), value]));
}

/** Plans our keys of a stack's config. `extends` is relative to `directory`. */
export function planConfig(config: Record<string, unknown>, directory: string): StackPlan {
  if (config.extends === undefined) return planStack(config);
  if (typeof config.extends !== "string") {
    throw new DeclarationError([
      { path: ["extends"], message: "Write the path of a YAML file, such as topologies.yaml." },
    ]);
  }
  const file = resolve(directory, config.extends);
  const shared = parseYaml(file, readText(file));
  if (!isPlainObject(shared)) throw new FileError(`${quote(file)} must hold a map of topologies by name.`);
  return planStack(config, shared);
}

/** `content` is the file's parsed YAML, for a caller that has it already. */
export function readStackFile(file: string, content: unknown = parseYaml(file, readText(file))): StackFile {
  if (!isPlainObject(content) || !isPlainObject(content.config)) {
    throw new FileError(`${quote(file)} is not a stack file: it has no config section. Give a Pulumi.<stack>.yaml.`);
  }
  // Pulumi reads a key with no namespace as the project's own.
  const bare = Object.entries(content.config).filter(([key]) => CONFIG_KEYS.includes(key));
  const ours = { ...Object.fromEntries(bare), ...keysIn(CONFIG_NAMESPACE, content.config) };
  return { ...planConfig(ours, dirname(file)), provider: keysIn("rabbitmq", content.config) };
}
