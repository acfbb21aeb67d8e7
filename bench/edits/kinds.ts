// The kinds of edit. Each changes a layout in place and says what it did, or gives nothing if it does not apply.
// None turns off an alternate exchange or parking, which lose messages on purpose.

import type { ExchangeArgs, QueueArgs, RedeliveryArgs } from "../../model/declaration/arguments";
import type { ObjectKind } from "../../model/rabbitmq/definitions";
import type { Dice } from "./dice";
import { type Entry, type Home, type Layout, TOPICS } from "./layout";

type Apply = (layout: Layout, dice: Dice) => string | undefined;

export interface EditKind {
  name: string;
  /** Refusing it is a fault. Without these, a product that refused everything would pass. */
  mustDeploy: boolean;
  apply: Apply;
}

const NAMES = {
  queue: ["billing", "mailing", "audit", "search", "stock"],
  exchange: ["shop.orders", "shop.eu.jobs", "shop.eu.events", "partners"],
  topology: ["north", "south", "east", "west"],
};
/** Each further object makes every run slower. */
const MOST = 3;
const DELAYS = [["200ms"], ["300ms"], ["200ms", "300ms"], ["300ms", "200ms"], ["200ms", "400ms", "1s"]] as const;

const safe = (name: string, apply: Apply): EditKind => ({ name, mustDeploy: true, apply });
const refusable = (name: string, apply: Apply): EditKind => ({ name, mustDeploy: false, apply });

const other = (home: Home): Home => (home === 0 ? 1 : 0);
const entriesOf = (layout: Layout, kind: ObjectKind): Entry<QueueArgs | ExchangeArgs>[] =>
  kind === "queue" ? layout.queues : layout.exchanges;
const freeName = (names: string[], taken: { name: string }[], dice: Dice) =>
  dice.pick(names.filter((name) => taken.every((entry) => entry.name !== name)));

function set<Args extends object>(name: string, args: Args, change: Partial<Args>): string {
  Object.assign(args, change);
  return `${name} gets ${JSON.stringify(change, (_key, value: unknown) => value ?? null)}`;
}

function onQueue(change: (dice: Dice, queue: Entry<QueueArgs>) => QueueArgs): Apply {
  return (layout, dice) => {
    const queue = dice.pick(layout.queues.filter(({ args }) => !args.existing));
    return queue && set(queue.name, queue.args, change(dice, queue));
  };
}

function onChain(change: (dice: Dice, exchange: string, chain: RedeliveryArgs) => RedeliveryArgs): Apply {
  return (layout, dice) => {
    const exchange = layout.exchanges.find(({ args }) => args.redelivery);
    const chain = exchange?.args.redelivery;
    return chain && set(`the chain of ${exchange.name}`, chain, change(dice, exchange.name, chain));
  };
}

function onEntry(
  kind: ObjectKind,
  change: (entry: Entry<QueueArgs | ExchangeArgs>, layout: Layout, dice: Dice) => string | undefined,
): Apply {
  return (layout, dice) => {
    const entry = dice.pick(entriesOf(layout, kind));
    return entry && change(entry, layout, dice);
  };
}

function bind(layout: Layout, dice: Dice, kind: ObjectKind, destination: string): string | undefined {
  // Only from an exchange that is earlier in the list, so that there is no cycle.
  const end = kind === "exchange" ? layout.exchanges.findIndex(({ name }) => name === destination) : undefined;
  const free = layout.exchanges
    .slice(0, end)
    .flatMap(({ name }) => TOPICS.map((topic) => ({ source: name, topic })))
    .filter(({ source, topic }) => !layout.bindings.some((one) => one.source === source && one.topic === topic));
  const route = dice.pick(free);
  if (route === undefined) return undefined;
  layout.bindings.push({ ...route, rest: "now", kind, destination });
  return `${route.source} routes ${route.topic} to ${destination}`;
}

function add(kind: ObjectKind): Apply {
  return (layout, dice) => {
    const entries = entriesOf(layout, kind);
    const name = freeName(NAMES[kind], entries, dice);
    if (name === undefined || entries.length >= MOST) return undefined;
    const home = dice.pick([0, 1]);
    const args = kind === "exchange" ? { type: "topic" } : dice.pick([{}, { retry: { delays: ["200ms"] } }]);
    entries.push({ name, home, args: args });
    return `${name} is added to ${layout.topologies[home].name}; ${bind(layout, dice, kind, name) ?? "it is not bound"}`;
  };
}

function remove(kind: ObjectKind): Apply {
  return onEntry(kind, (entry, layout) => {
    const entries = entriesOf(layout, kind);
    if (entries.length === 1) return undefined;
    entries.splice(entries.indexOf(entry), 1);
    layout.bindings = layout.bindings.filter(({ source, destination }) => ![source, destination].includes(entry.name));
    for (const { args } of layout.applications)
      if (args.consumesFrom?.includes(entry.name))
        args.consumesFrom = layout.queues.slice(0, 1).map(({ name }) => name);
    return `${entry.name} is removed`;
  });
}

function rename(kind: ObjectKind): Apply {
  return onEntry(kind, (entry, layout, dice) => {
    const [from, to] = [entry.name, freeName(NAMES[kind], entriesOf(layout, kind), dice)];
    if (to === undefined || entry.args.existing) return undefined;
    const renamed = (name: string) => (name === from ? to : name);
    entry.name = to;
    for (const one of layout.bindings) [one.source, one.destination] = [renamed(one.source), renamed(one.destination)];
    for (const { args } of layout.applications) args.consumesFrom = args.consumesFrom?.map(renamed);
    return `${from} is renamed ${to}`;
  });
}

function move(entry: Entry<unknown> | undefined, { topologies }: Layout): string | undefined {
  if (entry === undefined) return undefined;
  entry.home = other(entry.home);
  return `${entry.name} moves to ${topologies[entry.home].name}`;
}

function markExisting(existing: boolean): Apply {
  return (layout, dice) => {
    const entry = dice.pick([...layout.queues, ...layout.exchanges].filter(({ args }) => !args.existing === existing));
    return entry && set<{ existing?: boolean }>(entry.name, entry.args, { existing: existing || undefined });
  };
}

function renameTopology(keepsFanout: boolean): Apply {
  return (layout, dice) => {
    const topology = dice.pick(layout.topologies);
    const [from, to] = [topology.name, freeName(NAMES.topology, layout.topologies, dice)];
    // A fanout that was kept through an earlier rename may have the name that the new one would get.
    if (to === undefined || layout.topologies.some(({ unroutable }) => unroutable.name === `${to}.unroutable`))
      return undefined;
    const hasFanout =
      Object.values(topology.unroutable).some(Boolean) ||
      layout.exchanges.some(({ home }) => layout.topologies[home] === topology);
    if (!keepsFanout) topology.unroutable.name = undefined;
    else if (hasFanout) topology.unroutable.name ??= `${from}.unroutable`;
    topology.name = to;
    return `the topology ${from} is renamed ${to}, with the fanout ${topology.unroutable.name ?? "of that name"}`;
  };
}

function onBinding(
  change: (binding: Layout["bindings"][number], layout: Layout, dice: Dice) => string | undefined,
): Apply {
  return (layout, dice) => {
    const binding = dice.pick(layout.bindings);
    const subject = `the binding of ${binding?.topic} from ${binding?.source} to ${binding?.destination}`;
    const done = binding && change(binding, layout, dice);
    return done && `${subject} ${done}`;
  };
}

export const EDIT_KINDS = [
  safe("add a binding", (layout, dice) => {
    const kind = dice.pick(["queue", "queue", "exchange"]);
    return onEntry(kind, ({ name }) => bind(layout, dice, kind, name))(layout, dice);
  }),
  safe(
    "remove a binding",
    onBinding((binding, layout) => {
      layout.bindings = layout.bindings.filter((one) => one !== binding);
      return "is removed";
    }),
  ),
  safe(
    "change a key",
    onBinding((binding, _layout, dice) => {
      binding.rest = dice.pick(["now", "*", "#", "later"]);
      return `gets the key ${binding.topic}.${binding.rest}`;
    }),
  ),
  safe(
    "give a key to another queue",
    onBinding((binding, layout, dice) => {
      const queue = dice.pick(layout.queues);
      if (queue !== undefined) Object.assign(binding, { kind: "queue", destination: queue.name });
      return queue && `leads to ${queue.name}`;
    }),
  ),
  safe(
    "change delays",
    onQueue((dice) => ({ retry: dice.chance(0.2) ? undefined : { delays: [...dice.pick(DELAYS)] } })),
  ),
  safe(
    "change limits",
    onQueue((dice, { args }) => ({
      ttl: dice.pick([undefined, "5ms", "1h"]),
      // On a classic queue it needs `accept`.
      maxLength: args.type === "classic" ? undefined : dice.pick([undefined, 5000, 9000]),
    })),
  ),
  safe("turn protection on or off", (layout, dice) => {
    if (dice.chance(0.6)) {
      const topology = dice.pick(layout.topologies);
      return set(topology.name, topology, { protect: !topology.protect });
    }
    const entry = dice.pick([...layout.queues, ...layout.exchanges]);
    return (
      entry && set<{ protect?: boolean }>(entry.name, entry.args, { protect: dice.pick([true, false, undefined]) })
    );
  }),
  refusable("add a queue", add("queue")),
  refusable("remove a queue", remove("queue")),
  refusable("rename a queue", rename("queue")),
  refusable("add an exchange", add("exchange")),
  refusable("remove an exchange", remove("exchange")),
  refusable("rename an exchange", rename("exchange")),
  safe("rename a topology", renameTopology(true)),
  refusable("rename a topology and its fanout", renameTopology(false)),
  safe("move a queue", onEntry("queue", move)),
  // It can leave a fanout with no use, which protection keeps.
  refusable("move an exchange", onEntry("exchange", move)),
  safe(
    "move a binding",
    onBinding((binding, layout) => {
      const queue = layout.queues.find(({ name }) => name === binding.destination);
      if (queue === undefined) return undefined;
      binding.home = other(binding.home ?? queue.home);
      return `moves to ${layout.topologies[binding.home].name}`;
    }),
  ),
  safe("move an application", (layout, dice) => move(dice.pick(layout.applications), layout)),
  safe("hand over", markExisting(true)),
  refusable("take back", markExisting(false)),
  refusable("change the prefix", ({ topologies: [{ name, unroutable }] }, dice) => {
    const prefix = dice.pick([undefined, "shop.", "shop.eu.", "shop.o"]);
    return set(`the fanout of ${name}`, unroutable, { prefix, ...(prefix === undefined && { policy: undefined }) });
  }),
  safe(
    "rename a queue's policy",
    onQueue((dice, { name, args }) => ({
      ttl: args.ttl ?? "1h",
      policy: dice.pick([undefined, { name: `${name}.caps` }, { name: `${name}.bounds` }]),
    })),
  ),
  refusable("rename an alternate's policy", (layout, dice) => {
    const [{ name, unroutable }] = layout.topologies;
    const policyOf = (owner: string) => dice.pick([undefined, { name: `${owner}.catch` }, { name: `${owner}.keep` }]);
    if (unroutable.prefix !== undefined && dice.chance(0.5))
      return set(`the fanout of ${name}`, unroutable, { policy: policyOf("prefix") });
    const exchange = dice.pick(layout.exchanges);
    return exchange && set(exchange.name, exchange.args, { unroutable: { policy: policyOf(exchange.name) } });
  }),
  refusable(
    "rename a parked queue",
    onQueue((dice, { name }) => ({
      parking: dice.pick([undefined, { queue: { name: `${name}.failed` } }, { queue: { name: `${name}.dead` } }]),
    })),
  ),
  refusable(
    "rename plumbing",
    onQueue((dice, { name, args }) => {
      const part = dice.pick(["retry", "first", "park", "replay", "waitPrefix", "waitPrefix", "returnPrefix"]);
      return { names: { ...args.names, [part]: args.names?.[part] ? undefined : `${name}.other-${part}` } };
    }),
  ),
  refusable(
    "change a queue's type",
    onQueue((_dice, { args }) =>
      args.type === "classic" ? { type: undefined } : { type: "classic", retry: undefined, maxLength: undefined },
    ),
  ),
  safe(
    "change a chain's limit",
    onChain((dice) => ({ limit: dice.pick([1, 2, 4]), window: dice.pick([1, 2]) })),
  ),
  safe(
    "change a chain's delays",
    onChain((dice) => ({ delays: [...dice.pick(DELAYS)] })),
  ),
  safe(
    "change a chain's waitPrefix",
    onChain((dice, exchange, { names }) => ({
      names: { ...names, waitPrefix: dice.pick([undefined, `${exchange}.waiting`, `${exchange}.later`]) },
    })),
  ),
] as const;
