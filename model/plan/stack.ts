// A stack's config: an optional broker, and topologies by name, which may build on a declaration that stacks share.

import { type Plan, planTopology } from ".";
import { planBroker } from "../declaration/broker";
import type { TopologyOutputs } from "../declaration/outputs";
import type { BrokerConfig } from "../declaration/broker-schema";
import { isPlainObject } from "../util/collections";
import { DeclarationError, formatPath, type Path, type Problem } from "../util/problems";
import { nearest, quote } from "../util/text";
import { Claims, combineByVhost, type VhostPlan } from "./combine";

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
  /** The topologies, taken together where they share a vhost. */
  vhosts: VhostPlan[];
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
  return { broker, topologies, vhosts: combineByVhost(topologies.map(({ plan }) => plan)) };
}

function duplicatesAcross(topologies: StackTopology[]): Problem[] {
  const claims = new Claims();
  return topologies.flatMap(({ name, plan }) => {
    const within = (path: Path) => ["topologies", name, ...path];
    return claims
      .claim(plan.definitions.vhost, plan, ({ path }) => formatPath(within(path)))
      .map(({ path, message }) => ({ path: within(path), message }));
  });
}
