// How long `check` and reading YAML take as a topology grows, and how fast the router is.

import { stringify } from "yaml";
import { parseDocuments } from "../client/files";
import { check } from "../model/check";
import { LATEST_SERIES } from "../model/rabbitmq/capabilities";
import { parseDefinitions } from "../model/rabbitmq/parse-export";
import { planTopology } from "../model/plan";
import { Router } from "../model/rabbitmq/routing/router";

const POLICIES = 100;
const RUNS = 3;

const range = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));

/** Three bindings for each queue. Every queue dead-letters, and no pattern is a plain prefix, which would be quicker. */
function exportOf(queues: number): string {
  const services = queues / 100;
  const team = (index: number) => `team${index % POLICIES}`;
  const queue = (index: number) => `${team(index)}.queue${index}`;
  const bind = (source: string, destination: string, key: string) => ({
    source,
    destination,
    destination_type: "queue",
    routing_key: key,
  });
  return JSON.stringify({
    rabbit_version: LATEST_SERIES,
    exchanges: [
      ...range(services, (index) => ({ name: `events${index}`, type: index % 2 ? "topic" : "direct" })),
      ...range(POLICIES, (index) => ({ name: `${team(index)}.dead`, type: "topic" })),
    ],
    queues: [
      ...range(queues, (index) => ({
        name: queue(index),
        arguments: { "x-queue-type": index % 3 ? "quorum" : "classic" },
      })),
      ...range(POLICIES, (index) => ({ name: `${team(index)}.failed` })),
    ],
    bindings: [
      ...range(3 * queues, (index) => bind(`events${index % services}`, queue(index % queues), `order.${index}.paid`)),
      ...range(POLICIES, (index) => bind(`${team(index)}.dead`, `${team(index)}.failed`, index % 10 ? "#" : "other")),
    ],
    policies: range(POLICIES, (index) => ({
      name: team(index),
      pattern: `(^|\\.)${team(index)}\\.(queue|job)\\d+$`,
      "apply-to": "queues",
      priority: index % 5,
      definition: { "dead-letter-exchange": `${team(index)}.dead`, ...(index % 4 === 0 && { "message-ttl": 60_000 }) },
    })),
  });
}

function report(what: string, work: () => unknown): void {
  const times = range(RUNS, () => {
    const [start, usage] = [performance.now(), process.cpuUsage()];
    work();
    const { user, system } = process.cpuUsage(usage);
    return `${Math.round(performance.now() - start)} ms (CPU ${Math.round((user + system) / 1000)})`;
  });
  console.log(`${what}: ${times.join(", ")}`);
}

export function run(): Promise<void> {
  for (const queues of [10_000, 20_000, 40_000]) {
    const text = exportOf(queues);
    report(`Parse and check ${queues} queues, ${3 * queues} bindings, ${POLICIES} policies`, () =>
      parseDefinitions(JSON.parse(text)).map((definitions) => check(definitions)),
    );
  }

  for (const count of [10_000, 20_000, 40_000]) {
    const queue = (index: number) => [`job${index}`, { bindings: [{ exchange: "events", key: `job.${index}` }] }];
    const text = stringify({ queues: Object.fromEntries(range(count, queue)) as object });
    report(`Read YAML with ${count} queues in one map`, () => parseDocuments("topologies.yaml", text));
  }

  const workQueue = (index: number) => ({
    bindings: [{ exchange: "events", key: `job.${index}.*` }],
    retry: { delays: ["5s", "1m", "10m"] },
  });
  const { definitions } = planTopology("bench", {
    exchanges: { events: { type: "topic" } },
    queues: Object.fromEntries(range(2000, (index) => [`job${index}`, workQueue(index)])),
  });
  report(`Check 2000 work queues with retry, ${definitions.queues.length} queues in all`, () => check(definitions));

  const router = new Router(definitions);
  report("Route 100000 messages through them", () => {
    for (let index = 0; index < 100_000; index++) router.route({ exchange: "events", key: `job.${index % 2500}.new` });
  });
  return Promise.resolve();
}
