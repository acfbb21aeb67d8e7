// A topology's `defaults`. Each work queue is merged over them, less those that its pattern would refuse.

import type { QueueDefaults } from "../declaration/arguments";
import { defaultsSchema, queueSchema } from "../declaration/schema";
import { mergeTopologies } from "../declaration/stack-config";
import { QUEUE_ARGUMENTS } from "../rabbitmq/queue-arguments";
import { isPlainObject } from "../util/collections";
import { DeclarationError, formatPath, type Path, type Problem } from "../util/problems";
import { typeOf } from "./patterns/queue";
import { planWorkQueue } from "./patterns/work-queue";
import { Planner } from "./planner";

type Settings = Record<string, unknown>;

const valueAt = (value: unknown, path: Path): unknown =>
  path.reduce((inner, step) => (isPlainObject(inner) ? inner[step] : undefined), value);

/** A map that is left empty goes too. */
function omit(settings: Settings, [step = "", ...rest]: Path): Settings {
  const { [step]: inner, ...others } = settings;
  const left = rest.length > 0 && isPlainObject(inner) ? omit(inner, rest) : {};
  return Object.keys(left).length > 0 ? { ...others, [step]: left } : others;
}

/** The settings that this queue cannot have. None for a queue with other faults, which validation reports. */
function refusedIn(merged: Settings): Path[] {
  const { data: args } = queueSchema.safeParse({ ...merged, bindings: undefined });
  if (args === undefined) return [];
  const planner = Planner.start({}, []);
  planWorkQueue(planner, undefined, "queue", args);
  const isForOthers = (key: string) => QUEUE_ARGUMENTS.get(key)?.types.includes(typeOf(args)) === false;
  return [
    ...planner.refused,
    ...Object.keys(args.arguments ?? {}).flatMap((key) => (isForOthers(key) ? [["arguments", key]] : [])),
    // A stream would drop its oldest messages, where any other queue refuses the newest.
    ...(args.type === "stream" ? [["maxBytes"], ["arguments", "x-max-length-bytes"]] : []),
    // On an existing queue it would state a fact, which a default cannot know.
    ...(args.existing ? [["type"]] : []),
  ];
}

function mergedOver(defaults: QueueDefaults, given: unknown): unknown {
  const own = given === null || given === "" ? {} : given;
  if (!isPlainObject(own)) return given;
  const isWork = (own.role ?? "work") === "work";
  let offered: Settings = isWork && own.defaults !== false ? { ...defaults } : {};
  for (;;) {
    const all = Object.entries(mergeTopologies(offered, own, [], ["", "queues", ""]) as Settings);
    const merged = Object.fromEntries(all.filter(([, value]) => value !== null && value !== ""));
    const unfit = refusedIn(merged).filter(
      (path) => valueAt(offered, path) !== undefined && valueAt(own, path) === undefined,
    );
    if (unfit.length === 0) return merged;
    offered = unfit.reduce(omit, offered);
  }
}

/** Gives `plan` the topology with its defaults in its queues. A fault in a default is reported once, where it was written. */
export function withDefaults<Result>(input: unknown, plan: (input: unknown) => Result): Result {
  const { queues, defaults: given } = isPlainObject(input) ? input : {};
  const defaults = given === undefined ? undefined : defaultsSchema.safeParse(given).data;
  if (defaults === undefined || !isPlainObject(queues)) return plan(input);
  const merged = Object.entries(queues).map(([name, own]) => [name, mergedOver(defaults, own)] as const);
  try {
    return plan({ ...(input as Settings), queues: Object.fromEntries(merged) });
  } catch (error) {
    if (!(error instanceof DeclarationError)) throw error;
    const problems = error.problems.map(({ path, message }): Problem => {
      const [section, , ...inner] = path;
      const isDefault = section === "queues" && inner.length > 0 && valueAt(defaults, inner) !== undefined;
      return { path: isDefault && valueAt(input, path) === undefined ? ["defaults", ...inner] : path, message };
    });
    throw new DeclarationError([...new Map(problems.map((one) => [formatPath(one.path) + one.message, one])).values()]);
  }
}
