// Our keys in a stack's config, and how its topologies are merged over those of the file that it extends.

import { isPlainObject } from "../util/collections";
import type { Path, Problem } from "../util/problems";
import { nearest, quote } from "../util/text";
import type { AlternateArgs, ParkingArgs, QueueArgs, RedeliveryArgs, RetryArgs } from "./arguments";
import type { TopologyConfig } from "./schema";

export const CONFIG_NAMESPACE = "rabbitmq-topology";
export const PROVIDER_NAMESPACE = "rabbitmq";
export const CONFIG_KEYS = ["broker", "extends", "topologies"];

/** The maps of a topology whose keys are names. */
export const NAMED_SECTIONS: readonly string[] = [
  "exchanges",
  "queues",
  "policies",
  "applications",
] satisfies (keyof TopologyConfig)[];

type ConfigMap = Record<string, unknown>;

/** A choice that a stack makes, and the shared settings beside it that cannot go with that choice. */
interface Swap {
  within: string;
  isChosen: (own: ConfigMap) => boolean;
  drops: string[];
}

function swap<Args>(within: string, isChosen: (own: Partial<Args>) => unknown, drops: (keyof Args & string)[]): Swap {
  return { within, isChosen: (own) => Boolean(isChosen(own as Partial<Args>)), drops };
}

const SWAPS = [
  swap<RetryArgs>("queues.retry", (own) => own.backoff, ["delays"]),
  swap<RetryArgs>("queues.retry", (own) => own.delays, ["backoff"]),
  swap<QueueArgs>("queues", (own) => own.deadLetter, ["retry", "parking", "names"]),
  swap<QueueArgs>("queues", ({ retry, parking }) => retry || parking?.queue || parking?.exchange || parking?.enabled, [
    "deadLetter",
  ]),
  swap<ParkingArgs>("queues.parking", (own) => own.exchange, ["queue"]),
  swap<ParkingArgs>("queues.parking", (own) => own.queue, ["exchange", "existing"]),
  swap<ParkingArgs>("queues.parking", (own) => own.enabled === false, ["queue", "exchange", "existing"]),
  swap<RedeliveryArgs>("exchanges.redelivery", (own) => own.plugin, ["delays"]),
  swap<RedeliveryArgs>("exchanges.redelivery", (own) => own.delays || own.plugin === false, ["plugin", "existing"]),
  swap<AlternateArgs>("exchanges.unroutable", (own) => own.existing, ["queues"]),
  swap<AlternateArgs>("exchanges.unroutable", (own) => own.queues, ["existing"]),
  swap<AlternateArgs>("exchanges.unroutable", (own) => own.by === "argument", ["policy"]),
  swap<AlternateArgs>("exchanges.unroutable", (own) => own.enabled === false, [
    "exchange",
    "existing",
    "queues",
    "by",
    "policy",
  ]),
];

/** The keys of one namespace, without it. */
export function keysIn<T>(namespace: string, config: Record<string, T>): Record<string, T> {
  const prefix = `${namespace}:`;
  const entries = Object.entries(config).filter(([key]) => key.startsWith(prefix));
  return Object.fromEntries(entries.map(([key, value]) => [key.slice(prefix.length), value]));
}

const GO_TIME = /^(\d{4}-\d\d-\d\d) \d\d:\d\d:\d\d(\.\d+)? [-+]\d{4} \S+$/;

/** Nobody means the text that Pulumi makes of a date without quotes. */
export function unquotedDates(value: unknown, path: Path): Problem[] {
  const found = [path.at(-1), value].find((one) => typeof one === "string" && GO_TIME.test(one));
  if (found !== undefined)
    return [{ path, message: `Pulumi reads this as a time, and makes it ${quote(found)}. Put it in quotes.` }];
  const inner = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return inner.flatMap(([key, one]) =>
    key === "password" ? [] : unquotedDates(one, [...path, Array.isArray(value) ? Number(key) : key]),
  );
}

const inNamedSection = (path: Path) => NAMED_SECTIONS.includes(String(path[1]));
/** A topology, or something that one lists by name. */
const isNamed = (path: Path) => path.length === 1 || (path.length === 3 && inNamedSection(path));
const holdsNames = (path: Path) => path.length === 0 || (path.length === 2 && inNamedSection(path));

/**
 * Maps merge key by key, and anything else in `own` replaces what `shared` has. `null` removes a setting.
 * Pulumi cannot tell `null` from a key with nothing after it, and `billing:` declares a queue, so what has a name is
 * removed by `false`. Paths start at the topology's name.
 */
export function mergeTopologies(shared: unknown, own: unknown, problems: Problem[], path: Path = []): unknown {
  if (own === undefined || shared === undefined) return own === undefined ? shared : own;
  // Older releases of Pulumi turn null into "".
  const isEmpty = own === null || (own === "" && (shared === null || typeof shared === "object"));
  if (isEmpty) return isNamed(path) || holdsNames(path) ? shared : undefined;
  if (own === false && isNamed(path)) return undefined;
  if (!isPlainObject(shared) || !isPlainObject(own)) return own;

  const merged = new Map(Object.entries(shared));
  const isDefaults = path[1] === "defaults";
  const place = (isDefaults ? ["queues", ...path.slice(2)] : [path[1], ...path.slice(3)]).join(".");
  for (const { within, isChosen, drops } of isDefaults || path.length >= 3 ? SWAPS : []) {
    if (within === place && isChosen(own)) for (const key of drops) if (!(key in own)) merged.delete(key);
  }
  for (const [key, value] of Object.entries(own)) {
    if (value === false && holdsNames(path) && !merged.has(key)) {
      const meant = nearest(key, Object.keys(shared));
      const advice = meant === undefined ? "Delete this line." : `Did you mean ${quote(meant)}?`;
      problems.push({ path: [...path, key], message: `The shared file has no such name to remove. ${advice}` });
      continue;
    }
    const result = mergeTopologies(merged.get(key), value, problems, [...path, key]);
    if (result === undefined) merged.delete(key);
    else merged.set(key, result);
  }
  return Object.fromEntries(merged);
}
