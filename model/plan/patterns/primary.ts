import type { ExchangeSettings } from "../../declaration/arguments";
import { DELAYED_EXCHANGE_TYPE, type Table } from "../../rabbitmq/definitions";
import { PRIMARY_MARK } from "../../rabbitmq/roles";
import { declaredNameFault } from "../../declaration/names";
import type { PlannedObject, Planner } from "../planner";
import { exactPattern } from "../../util/text";
import { OWN_PRIORITY } from "./policy";
import { type Alternate, planAlternatePolicy, planUnroutable } from "./unroutable";

export function catchesUnroutable({ type, unroutable }: ExchangeSettings): boolean {
  return unroutable?.enabled ?? type !== DELAYED_EXCHANGE_TYPE;
}

/** The alternate exchange that an exchange's own settings describe: a fanout to declare, or one that exists. */
export function planOwnAlternate(planner: Planner, name: string, { unroutable = {} }: ExchangeSettings): Alternate {
  const here = planner.at("unroutable");
  if (!unroutable.existing) return planUnroutable(here, name, { queues: unroutable.queues });

  if (unroutable.exchange === undefined) here.at("exchange").problem("Name the existing alternate exchange.");
  if (unroutable.exchange === "")
    here.at("exchange").problem("As an alternate exchange, the default one drops every message. Name another.");
  here.refuse(unroutable, ["queues"], "An existing exchange keeps its own queues. Remove these, or remove existing.");
  here.refer("exchange", name);
  return { exchange: name, queues: [], expiredQueues: [], ready: [] };
}

/** Returns what must exist before the exchange catches everything that it cannot route. */
export function planPrimary(
  planner: Planner,
  name: string,
  args: ExchangeSettings,
  alternate: Alternate | undefined,
): PlannedObject[] {
  refuseConflicts(planner, name, args);
  const { by = "policy", policy } = args.unroutable ?? {};
  const table: Table = { ...args.arguments, ...PRIMARY_MARK };
  let after = alternate?.ready ?? [];
  if (args.unroutable?.enabled === false) planner.allowDrops(name);

  if (alternate !== undefined && by === "argument") {
    table["alternate-exchange"] = alternate.exchange;
  } else if (alternate !== undefined && !(coveredByPrefix(name, alternate) && policy === undefined)) {
    const target = { name: `${name}.unroutable`, pattern: exactPattern(name), priority: OWN_PRIORITY };
    after = [planAlternatePolicy(planner.at("unroutable"), target, alternate, policy)];
  } else if (alternate?.prefixPolicy !== undefined) {
    after = [alternate.prefixPolicy];
  }

  if (!args.existing) return [planner.exchange(name, args.type ?? "direct", table, { after })];
  planner.refer("exchange", name, args.type, args.temporary ? "temporary" : undefined);
  return after;
}

export function coveredByPrefix(name: string, { prefix }: { prefix?: string }): boolean {
  return prefix !== undefined && name.startsWith(prefix);
}

function refuseConflicts(planner: Planner, name: string, args: ExchangeSettings): void {
  const { unroutable = {} } = args;
  const here = planner.at("unroutable");

  if (name === "") planner.checkName("The default exchange can have no alternate exchange. Publish to a named one.");
  else if (!args.existing) planner.checkName(declaredNameFault(name));
  if (args.existing) {
    planner.refuse(args, ["arguments"], "An existing exchange keeps its arguments. Remove these, or remove existing.");
    if (unroutable.by === "argument") here.at("by").problem('An existing exchange keeps its arguments. Use "policy".');
  } else if (args.type === undefined) {
    planner.at("type").problem("This is required, unless existing is true. Write direct, topic, fanout or headers.");
  }
  if (args.temporary && !args.existing)
    planner.at("temporary").problem("An exchange that we declare stays. Remove this, or set existing: true.");
  if (args.arguments?.["alternate-exchange"] !== undefined) {
    planner
      .at("arguments", "alternate-exchange")
      .problem('This has its own setting. Use unroutable, with by: "argument".');
  }

  if (args.type === DELAYED_EXCHANGE_TYPE) {
    if (unroutable.enabled)
      here.at("enabled").problem("An alternate exchange would get a copy of every delayed message. Remove this.");
    if (!args.existing && args.arguments?.["x-delayed-type"] === undefined) {
      planner
        .at("arguments")
        .problem('A delayed exchange needs to know how to route. Add x-delayed-type, such as "direct".');
    }
  }
  if (!catchesUnroutable(args)) {
    here.refuse(
      unroutable,
      ["exchange", "existing", "queues", "by", "policy"],
      "This exchange has no alternate exchange. Remove this.",
    );
  } else if (unroutable.by === "argument") {
    here.refuse(unroutable, ["policy"], 'With by: "argument" there is no policy. Remove one of the two.');
  }
}
