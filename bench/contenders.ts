// The topologies that the broker benchmark compares. In each, the exchange "jobs" routes KEY to the queue "work".

import type { QueueArgs, RedeliveryArgs } from "../model/declaration/arguments";
import { DELAYED_EXCHANGE_TYPE, type Definitions, emptyDefinitions, type Table } from "../model/rabbitmq/definitions";
import { LOSSLESS_DEAD_LETTERING } from "../model/plan/patterns/queue";
import { planTopology } from "../model/plan";
import { type Handler, reject, republish } from "./traffic";

export const KEY = "job.resize";
export const RETRIES = 3;
/** Above 127, because the plugin ignores a delay that amqplib encodes in one byte. */
export const DELAY = 200;

export interface Contender {
  definitions: Definitions;
  fail: Handler;
}

const toDelayed = republish({ delayedExchange: "jobs.delayed", countHeader: "redeliver-count" }, DELAY);

function planned(work: QueueArgs, redelivery?: RedeliveryArgs): Definitions {
  return planTopology("shop", {
    brokerVersion: "4.3",
    exchanges: { jobs: { type: "topic", redelivery } },
    queues: { work: { bindings: [{ exchange: "jobs", key: KEY }], ...work } },
  }).definitions;
}

function exchange(name: string, type: string, table: Table = {}) {
  return { name, type, durable: true, autoDelete: false, internal: false, arguments: table };
}

function quorumQueue(name: string, table: Table = {}) {
  return { name, type: "quorum", durable: true, autoDelete: false, arguments: { "x-queue-type": "quorum", ...table } };
}

function binding(source: string, destination: string) {
  return { source, destination, destinationType: "queue" as const, routingKey: KEY, arguments: {} };
}

function bareWith({ exchanges = [], queues = [], bindings = [] }: Partial<Definitions>): Definitions {
  return {
    ...emptyDefinitions("/"),
    exchanges: [exchange("jobs", "topic"), ...exchanges],
    queues: [quorumQueue("work"), ...queues],
    bindings: [binding("jobs", "work"), ...bindings],
  };
}

function ttlQueue(strategy: Table): Contender {
  const wait = quorumQueue("wait", { ...strategy, "x-message-ttl": DELAY, "x-dead-letter-exchange": "jobs" });
  const exchanges = [exchange("jobs.delayed", "fanout")];
  return {
    definitions: bareWith({ exchanges, queues: [wait], bindings: [binding("jobs.delayed", "wait")] }),
    fail: toDelayed,
  };
}

export const BARE: Contender = { definitions: bareWith({}), fail: reject };

const retry = { delays: Array.from({ length: RETRIES }, () => `${DELAY}ms`) };

export const RETRY: Contender = { definitions: planned({ retry }), fail: reject };

export const RETRY_BY_POLICY: Contender = { definitions: planned({ retry, parking: { by: "policy" } }), fail: reject };

export const REQUEUE: Contender = {
  definitions: planned({ retry: { requeue: { min: `${DELAY}ms` } } }),
  fail: (channel, message) => channel.reject(message, true),
};

export const CHAIN: Contender = { definitions: planned({}, { delays: [`${DELAY}ms`] }), fail: toDelayed };

export const TTL_QUEUE = ttlQueue(LOSSLESS_DEAD_LETTERING);

export const LOSSY_TTL_QUEUE = ttlQueue({});

export const PLUGIN: Contender = {
  definitions: bareWith({
    exchanges: [exchange("jobs.delayed", DELAYED_EXCHANGE_TYPE, { "x-delayed-type": "fanout" })],
    bindings: [binding("jobs.delayed", "work")],
  }),
  fail: toDelayed,
};
