// Puts each retry design under traffic, side by side on the same brokers, breaks the brokers, and counts.

import type { LocalBroker } from "../dev/local-broker";
import type { QueueArgs, TopologyDeclaration } from "../model/declaration/arguments";
import type { Definitions } from "../model/rabbitmq/definitions";
import { planTopology } from "../model/plan";
import { declare, type Nodes, withBrokers } from "./brokers";
import { Partition } from "./partition";
import { type Counts, type Handler, reject, republish, Traffic } from "./traffic";

/** Long enough that the wait queues are never empty, and short enough to run out while a broker restarts. */
const DELAY = 3000;
const MOST_RUNS = 4;
/** For each design. */
const MOST_PER_SECOND = 500;
const ROUND = 250;
const ENDS = ["work.parked", "jobs.unprocessed", "shop.unroutable"];

interface Design {
  name: string;
  declaration: TopologyDeclaration;
  fail: Handler;
  /** It promises nothing, so its loss is only measured, and it needs no control. */
  isBestEffort?: boolean;
}

const bindings = [{ exchange: "jobs" }];

const retry = { delays: [`${DELAY}ms`, `${DELAY}ms`] };

const retrying = (name: string, work: QueueArgs = {}): Design => ({
  name,
  declaration: { exchanges: { jobs: { type: "fanout" } }, queues: { work: { bindings, retry, ...work } } },
  fail: reject,
});

/** Each gives a message three deliveries. */
const DESIGNS: Design[] = [
  retrying("retry"),
  retrying("policy", { parking: { by: "policy" } }),
  { ...retrying("classic-policy", { type: "classic", parking: { by: "policy" } }), isBestEffort: true },
  {
    name: "chain",
    declaration: {
      exchanges: { jobs: { type: "fanout", redelivery: { limit: 3, delays: [`${DELAY}ms`] } } },
      queues: { work: { bindings } },
    },
    fail: republish({ delayedExchange: "jobs.delayed", countHeader: "redeliver-count" }, DELAY),
  },
];

export interface Fault {
  name: string;
  nodes: number;
  /** Where the clients connect. Default: to the first node that answers. */
  sides?(nodes: Nodes): LocalBroker[][];
  /** What is done to the nodes, evenly spread over the messages. */
  strikes(nodes: Nodes, traffic: Traffic[]): (() => Promise<void>)[];
}

export const TWO_KILLS: Fault = {
  name: "two kill -9",
  nodes: 1,
  strikes([broker]) {
    const crash = async () => {
      await broker.stop("SIGKILL");
      await broker.start();
    };
    return [crash, crash];
  },
};

export const NODE_LOSS: Fault = {
  name: "one node of three lost",
  nodes: 3,
  strikes: ([first]) => [() => first.stop("SIGKILL")],
};

export const PARTITION: Fault = {
  name: "one node of three cut off",
  nodes: 3,
  sides: ([first, ...others]) => [[first], others],
  strikes(nodes, traffic) {
    const partition = new Partition(nodes, traffic);
    return [() => partition.cut(), () => partition.heal()];
  },
};

export interface FaultResult extends Counts {
  /** RabbitMQ's. */
  version: string;
  design: string;
  /** Run with RabbitMQ's default dead-lettering in place of ours, to show what the fault can cost. */
  control: boolean;
  /** It may lose none. */
  isPromised: boolean;
}

export function controlLost(outcomes: FaultResult[]): boolean {
  return outcomes.some(({ control, lost }) => control && lost > 0);
}

/**
 * Runs a control beside each design. Whether a fault costs a control anything is a race, so a run in which it does not
 * is repeated, and the outcomes of every run are returned.
 */
export async function countWithControls(fault: Fault, messages: number): Promise<FaultResult[]> {
  const outcomes: FaultResult[] = [];
  for (let runs = 0; runs < MOST_RUNS && !controlLost(outcomes); runs++)
    outcomes.push(...(await countAcross(fault, messages, { controls: true })));
  return outcomes;
}

export function countAcross(fault: Fault, messages: number, { controls = false } = {}): Promise<FaultResult[]> {
  // A classic queue is on one node, and is simply gone with it.
  const runs = DESIGNS.filter(({ isBestEffort }) => !isBestEffort || (controls && fault.nodes === 1)).flatMap(
    (design) => (controls && !design.isBestEffort ? [false, true] : [false]).map((control) => ({ design, control })),
  );
  return withBrokers(fault.nodes, {}, async (nodes) => {
    const started: { design: Design; control: boolean; traffic: Traffic; ends: string[] }[] = [];
    try {
      for (const { design, control } of runs) {
        const vhost = control ? `${design.name}-control` : design.name;
        const { definitions } = planTopology("shop", { ...design.declaration, vhost });
        await declare(nodes[0], control ? withDefaultDeadLettering(definitions) : definitions);
        const route = { brokers: nodes, sides: fault.sides?.(nodes), vhost, exchange: "jobs", queue: "work" };
        const traffic = new Traffic({ ...route, fail: design.fail, messages: 0, perSecond: MOST_PER_SECOND });
        const ends = definitions.queues.map(({ name }) => name).filter((name) => ENDS.includes(name));
        started.push({ design, control, traffic, ends });
        await traffic.until(`the first node to lead the queues of ${vhost}`, () => leadsAll(nodes[0], vhost, fault));
      }
      if (fault.nodes === 1) await nodes[0].registerQueues();

      const all = started.map(({ traffic }) => traffic);
      await publishThrough(fault, nodes, all, messages);
      return await Promise.all(
        started.map(async ({ design, control, traffic, ends }) => ({
          version: nodes[0].version,
          design: design.name,
          control,
          isPromised: !control && !design.isBestEffort,
          ...(await traffic.drain(ends)),
        })),
      );
    } finally {
      await Promise.all(started.map(({ traffic }) => traffic.close()));
    }
  });
}

function withDefaultDeadLettering(definitions: Definitions): Definitions {
  const copy = structuredClone(definitions);
  for (const queue of copy.queues) delete queue.arguments["x-dead-letter-strategy"];
  for (const policy of copy.policies) delete policy.definition["dead-letter-strategy"];
  return copy;
}

/** Losing a node that leads nothing would prove little. */
async function leadsAll({ management, node }: LocalBroker, vhost: string, { nodes }: Fault): Promise<boolean> {
  const queues = await management.get<{ type: string; leader?: string; online?: string[] }[]>(["queues", vhost]);
  return queues.every(
    ({ type, leader, online }) => type === "classic" || (leader === node && online?.length === nodes),
  );
}

async function publishThrough(fault: Fault, nodes: Nodes, all: Traffic[], messages: number): Promise<void> {
  let allowed = 0;
  // In rounds, so that no design finishes early and sits out a fault.
  const round = () => {
    // The publishers of two sides can pass what was allowed between them.
    allowed = Math.min(messages, Math.max(allowed, ...all.map(({ confirmed }) => confirmed)) + ROUND);
    return Promise.all(
      all.map((traffic) => {
        traffic.messages = allowed;
        return traffic.until(`${allowed} confirms`, () => traffic.confirmed >= allowed);
      }),
    );
  };

  const strikes = fault.strikes(nodes, all);
  for (const [index, strike] of strikes.entries()) {
    while (allowed < (messages * (index + 1)) / (strikes.length + 1)) await round();
    // The next round is under way, so the fault meets unconfirmed publishes too.
    await Promise.all([round(), Promise.all(all.map((traffic) => traffic.flow(ROUND / 5))).then(strike)]);
  }
  while (allowed < messages) await round();
}
