// A stack's config: an optional broker, and topologies by name, which may build on a declaration that stacks share.

import { planBroker } from "../declaration/broker";
import type { TopologyOutputs } from "../declaration/outputs";
import { type Plan, planTopology } from ".";
import { describePlanned, identityOf } from "./planner";
import { DeclarationError, formatPath, type Path, type Problem } from "../util/problems";
import type { BrokerConfig } from "../declaration/schema";
import { nearest, quote } from "../util/text";
import { isPlainObject } from "../util/collections";

export const CONFIG_NAMESPACE = "rabbitmq-topology";
export const CONFIG_KEYS = ["broker", "extends", "topologies"];

export interface StackTopology {
  name: string;
  /** The arguments, with the shared declaration merged in. */
  args: Record<string, unknown>;
  plan: Plan<TopologyOutputs>;
}

export interface StackPlan {
  broker?: BrokerConfig;
  topologies: StackTopology[];
}

/** Maps merge key by key; anything else in `override` replaces what `base` has. An empty value changes nothing. */
function merge(base: unknown, override: unknown): unknown {
  if (override === undefined || (isPlainObject(base) && (override === null || override === ""))) return base;
  if (!isPlainObject(base) || !isPlainObject(override)) return override;
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(override)) merged.set(key, merge(merged.get(key), value));
  return Object.fromEntries(merged);
}

/**
 * `config` holds our keys without their namespace. `shared` is the content of the file that `extends` names.
 * Throws a `DeclarationError` with the problems of every topology.
 */
export function planStack(config: Record<string, unknown>, shared?: unknown): StackPlan {
  const problems: Problem[] = [];
  function attempt<T>(path: Path, step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      if (!(error instanceof DeclarationError)) throw error;
      problems.push(...error.problems.map((problem) => ({ ...problem, path: [...path, ...problem.path] })));
      return undefined;
    }
  }

  for (const key of Object.keys(config).filter((given) => !CONFIG_KEYS.includes(given))) {
    const meant = nearest(key, CONFIG_KEYS);
    problems.push({
      path: [key],
      message: `Unknown key. ${meant ? `Did you mean ${quote(meant)}?` : `Use ${CONFIG_KEYS.join(", ")}.`}`,
    });
  }
  const broker = "broker" in config ? attempt(["broker"], () => planBroker(config.broker)) : undefined;

  // An absent key is refused, since it would otherwise plan to delete everything.
  const declared = merge(shared, config.topologies);
  if (!isPlainObject(declared)) {
    const message = `Set ${CONFIG_NAMESPACE}:topologies to a map of topologies by name, or to {} for none.`;
    throw new DeclarationError([...problems, { path: ["topologies"], message }]);
  }
  const topologies = Object.keys(declared)
    .sort()
    .flatMap((name) => {
      const args = declared[name];
      const plan = attempt(["topologies", name], () => planTopology(name, args));
      return plan === undefined ? [] : [{ name, args: isPlainObject(args) ? args : {}, plan }];
    });

  problems.push(...duplicatesAcross(topologies));
  if (problems.length > 0) throw new DeclarationError(problems);
  return { broker, topologies };
}

function duplicatesAcross(topologies: StackTopology[]): Problem[] {
  const owners = new Map<string, Path>();
  const problems = new Map<unknown, Problem>();
  for (const { name, plan } of topologies) {
    for (const planned of plan.objects) {
      const key = `${planned.kind === "user" ? "" : quote(plan.definitions.vhost)} ${identityOf(planned)}`;
      const path = ["topologies", name, ...planned.path];
      const owner = owners.get(key);
      if (owner === undefined) owners.set(key, path);
      else if (!problems.has(planned.group)) {
        problems.set(planned.group, { path, message: alreadyDeclared(describePlanned(planned), formatPath(owner)) });
      }
    }
  }
  return [...problems.values()];
}

export function alreadyDeclared(what: string, owner: string): string {
  return (
    `The ${what} is also declared by ${owner}, so removing either would delete it. ` +
    "Declare it once, and refer to it elsewhere with existing: true."
  );
}
