// What the random edits work on: two topologies and a flat list of objects, each of which names its home.

import type { BindingArgs, ExchangeArgs, QueueArgs, UnroutableArgs } from "../../model/declaration/arguments";
import type { ApplicationConfig, TopologyConfig } from "../../model/declaration/schema";
import type { ObjectKind } from "../../model/rabbitmq/definitions";
import type { Dice } from "./dice";

/** Which of the two topologies. */
export type Home = 0 | 1;

export interface TopologyEntry {
  name: string;
  protect: boolean;
  unroutable: UnroutableArgs;
}

export interface Entry<Args> {
  name: string;
  home: Home;
  args: Args;
}

/** No two share a source and a topic, so a message has one way to go, and no copy can hide its loss. */
export interface BindingEntry {
  source: string;
  topic: string;
  /** What follows the topic in the binding's key. */
  rest: string;
  kind: ObjectKind;
  destination: string;
  /** Only a binding to a queue can be away from its destination. */
  home?: Home;
}

export interface Layout {
  topologies: [TopologyEntry, TopologyEntry];
  exchanges: Entry<ExchangeArgs>[];
  queues: Entry<QueueArgs>[];
  bindings: BindingEntry[];
  applications: Entry<ApplicationConfig>[];
}

export const TOPICS = ["paid", "sent", "void"] as const;
/** One for each topic, and one that nothing ever binds. */
export const KEYS = [...TOPICS, "mistyped"].map((topic) => `${topic}.now`);
export const CHAIN_DELAY = 200;

export function firstLayout(dice: Dice): Layout {
  const topology = (name: string) => ({ name, protect: dice.chance(0.6), unroutable: {} });
  const redelivery = { limit: 2, window: 1, delays: [`${CHAIN_DELAY}ms`] };
  const binding = (source: string, topic: string, destination: string) =>
    ({ source, topic, rest: "now", kind: "queue", destination }) as const;
  return {
    topologies: [{ ...topology("north"), unroutable: dice.chance(0.5) ? { prefix: "shop." } : {} }, topology("south")],
    exchanges: [
      { name: "shop.orders", home: 0, args: { type: "topic" } },
      { name: "shop.eu.jobs", home: dice.pick([0, 1]), args: { type: "topic", redelivery } },
    ],
    queues: [
      { name: "billing", home: 0, args: { retry: { delays: ["200ms", "300ms"] } } },
      { name: "mailing", home: 1, args: {} },
    ],
    bindings: [
      binding("shop.orders", "paid", "billing"),
      binding("shop.orders", "sent", "mailing"),
      binding("shop.eu.jobs", "paid", "mailing"),
    ],
    applications: [{ name: "biller", home: 0, args: { password: "for-a-local-broker", consumesFrom: ["billing"] } }],
  };
}

/** The value of `rabbitmq-topology:topologies`. What a topology uses from the other is listed as existing. */
export function topologiesOf(layout: Layout, vhost: string): Record<string, TopologyConfig> {
  return Object.fromEntries(
    layout.topologies.map(({ name, protect, unroutable }, home) => {
      const here = <Args>(entries: Entry<Args>[]) => entries.filter((entry) => entry.home === home);
      const isListed = (exchange: string) => here(layout.exchanges).some((entry) => entry.name === exchange);
      const bindingsTo = (kind: ObjectKind, to: Entry<unknown>): { bindings?: BindingArgs[] } => {
        const bindings = layout.bindings
          .filter((one) => one.kind === kind && one.destination === to.name && (one.home ?? to.home) === home)
          .map(({ source, topic, rest }) => ({
            exchange: source,
            key: `${topic}.${rest}`,
            ...(!isListed(source) && { existing: true }),
          }));
        return bindings.length > 0 ? { bindings } : {};
      };

      const exchanges = here(layout.exchanges).map((exchange) => [
        exchange.name,
        { ...exchange.args, ...bindingsTo("exchange", exchange) },
      ]);
      const queues = layout.queues.flatMap((queue) => {
        const bound = bindingsTo("queue", queue);
        const isRead = here(layout.applications).some(({ args }) => args.consumesFrom?.includes(queue.name));
        if (queue.home !== home && bound.bindings === undefined && !isRead) return [];
        const isDeclared = queue.home === home && !queue.args.existing;
        return [[queue.name, { ...(isDeclared ? queue.args : { existing: true }), ...bound }]];
      });
      // Users belong to the whole broker, which sequences share.
      const applications = here(layout.applications).map((user) => [`${vhost}.${user.name}`, user.args]);
      const sections = Object.entries({ exchanges, queues, applications })
        .filter(([, entries]) => entries.length > 0)
        .map(([section, entries]) => [section, Object.fromEntries(entries) as unknown] as const);
      // Through JSON, which drops what an edit has set to undefined.
      const topology = JSON.stringify({ vhost, protect, unroutable, ...Object.fromEntries(sections) });
      return [name, JSON.parse(topology) as TopologyConfig];
    }),
  );
}
