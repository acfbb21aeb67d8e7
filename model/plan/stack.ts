// A stack's config: an optional broker, and topologies by name, which may build on a declaration that stacks share.

import { planBroker, versionOfImage } from "../declaration/broker";
import type { BrokerConfig } from "../declaration/broker-schema";
import type { TopologyOutputs } from "../declaration/outputs";
import { CONFIG_KEYS, CONFIG_NAMESPACE, mergeTopologies, unquotedDates } from "../declaration/stack-config";
import { isPlainObject } from "../util/collections";
import { DeclarationError, formatPath, type Path, type Problem } from "../util/problems";
import { nearest, quote } from "../util/text";
import { type Plan, planTopology } from ".";
import { combineByVhost, Duplicates, forRelease, type VhostPlan } from "./combine";

export interface StackTopology<Outputs = TopologyOutputs> {
  name: string;
  /** The arguments, with the shared declaration merged in. */
  args: Record<string, unknown>;
  plan: Plan<Outputs>;
}

export interface StackPlan<Outputs = unknown> {
  broker?: BrokerConfig;
  /** The release of RabbitMQ, where the broker's image states one. */
  release?: string;
  topologies: StackTopology<Outputs>[];
  /** The topologies, taken together where they share a vhost. */
  vhosts: VhostPlan[];
}

/**
 * `config` holds our keys without their namespace. `shared` is the content of the file that `extends` names.
 * Throws a `DeclarationError` with the problems of every topology.
 */
export function planStack(config: Record<string, unknown>, shared?: unknown): StackPlan<TopologyOutputs> {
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

  problems.push(...unquotedDates(config.topologies, ["topologies"]));
  const unmerged: Problem[] = [];
  const declared = mergeTopologies(shared, config.topologies, unmerged);
  problems.push(...unmerged.map(({ path, message }) => ({ path: ["topologies", ...path], message })));
  // An absent key is refused, since it would otherwise plan to delete everything.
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

  // Without its default ports, which a Broker gives up where they are taken.
  const asGiven = broker && { ...broker, ports: (config.broker as BrokerConfig | null)?.ports };
  return { ...combineTopologies(topologies, broker && versionOfImage(broker.image), problems), broker: asGiven };
}

/** Throws the `problems` that were found earlier, with any object that is declared twice. */
export function combineTopologies<Outputs>(
  topologies: StackTopology<Outputs>[],
  release: string | undefined,
  problems: Problem[] = [],
): StackPlan<Outputs> {
  if (topologies.length > 1) problems.push(...duplicatesAcross(topologies));
  if (problems.length > 0) throw new DeclarationError(problems);
  const vhosts = combineByVhost(topologies.map(({ plan }) => plan)).map((plan) => forRelease(plan, release));
  return { release, topologies, vhosts };
}

function duplicatesAcross(topologies: StackTopology<unknown>[]): Problem[] {
  const duplicates = new Duplicates();
  return topologies.flatMap(({ name, plan }) => {
    const within = (path: Path) => ["topologies", name, ...path];
    return duplicates
      .add(plan.definitions.vhost, plan, ({ path }) => formatPath(within(path)))
      .map(({ path, message }) => ({ path: within(path), message }));
  });
}
