// A stack's config for a program that must not see its secrets, and what the program has made of their stand-ins.

import { isDeepStrictEqual } from "node:util";
import { declaringIn, isBroker, type ReadingReply } from "../model/declaration/constructed";
import { isPlainObject } from "../model/util/collections";
import { formatPath, type Path } from "../model/util/problems";
import { shellWord } from "../model/util/shell";
import { fullKey, type StackConfig } from "./stack-file";

/** Unlike in their start, their end and their length, so that little which is made of one equals that of the other. */
export const STAND_INS = [(name: string) => `<secure ${name}>`, (name: string) => `7Unknown_${name.length}.x`] as const;

/** The config key of a secret whose first stand-in is anywhere in `value`. */
export function secretIn(value: unknown): string | undefined {
  return /<secure (.+?)>/.exec(JSON.stringify(value) ?? "")?.[1];
}

export const passing = (name: string, value = "VALUE"): string => `--given ${shellWord(name)}=${shellWord(value)}`;

/** As Pulumi hands it to a program: each value is text. `hidden` names the secrets that were not given. */
export function configFor(
  { config, project }: StackConfig,
  given: Record<string, string>,
  standIn: (name: string) => string,
) {
  const unused = new Map(Object.entries(given).map(([name, value]) => [fullKey(name, project), value]));
  const [secretKeys, hidden] = [new Set<string>(), new Set<string>()];
  function opened(key: string, value: unknown, path: Path): unknown {
    if (Array.isArray(value)) return value.map((one, at) => opened(key, one, [...path, at]));
    if (!isPlainObject(value)) return value;
    if (typeof value.secure !== "string" || Object.keys(value).length > 1)
      return Object.fromEntries(Object.entries(value).map(([step, one]) => [step, opened(key, one, [...path, step])]));
    const name = key + formatPath(["_", ...path]).slice(1);
    const told = unused.get(name);
    unused.delete(name);
    secretKeys.add(key);
    if (told === undefined) hidden.add(name);
    return told ?? standIn(name);
  }
  const texts = Object.entries(config).map(([key, stored]) => {
    const value = opened(key, stored, []) ?? "";
    return [key, typeof value === "string" ? value : JSON.stringify(value)] as const;
  });
  return { config: Object.fromEntries([...texts, ...unused]), secretKeys: [...secretKeys], hidden: [...hidden] };
}

/** With null for each value that the two do not share. */
function common<Value>(one: Value, other: unknown): Value | null {
  if (!isPlainObject(one) || !isPlainObject(other)) return isDeepStrictEqual(one, other) ? one : null;
  return Object.fromEntries(Object.entries(one).map(([key, value]) => [key, common(value, other[key])])) as Value;
}

/** What two runs with different stand-ins agree on. Undefined if a failure, or a component that declares objects, depends on them. */
export function agreed(first: ReadingReply, second: ReadingReply): ReadingReply | undefined {
  if (first.failure !== second.failure) return undefined;
  if (!isDeepStrictEqual(new Set(declaringIn(first)), new Set(declaringIn(second)))) return undefined;
  const inputs = new Map(second.registered.map((one) => [one.type + one.name, one.inputs]));
  const brokers = new Map(second.constructed.filter(isBroker).map((one) => [one.name, one.args]));
  return {
    ...first,
    constructed: first.constructed.map((one) =>
      isBroker(one) ? { ...one, args: common(one.args, brokers.get(one.name) ?? {}) ?? {} } : one,
    ),
    registered: first.registered.map((one) => ({
      ...one,
      inputs: common(one.inputs, inputs.get(one.type + one.name) ?? {}) ?? {},
    })),
  };
}
