// Random declarations that refer to nothing, with settings that collide and values that some broker refuses.

import fc from "fast-check";
import { planTopology } from "../../model/plan";
import { DeclarationError } from "../../model/util/problems";

const oneOf = (...values) => fc.constantFrom(...values);
const optional = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const rarely = (arbitrary) => fc.oneof({ weight: 4, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
const someOf = (...tables) =>
  fc.subarray(tables, { minLength: 1, maxLength: 2 }).map((some) => Object.assign({}, ...some));

const definition = someOf(
  { "max-length": 5 },
  { "max-length": 5, overflow: "reject-publish" },
  { overflow: "reject-publish-dlx" },
  { "message-ttl": 60_000 },
  { "message-ttl": -1 },
  { expires: 600_000 },
  { "delivery-limit": -1 },
  { "consumer-timeout": 600_000 },
  { "dead-letter-routing-key": "dead" },
  { "queue-mode": "lazy" },
  { "queue-version": 1 },
  { "ha-mode": "all" },
  { "queue-master-locator": "random" },
  { "delayed-retry-type": "all", "delayed-retry-min": 1000 },
  { "max-lenght": 5 },
);
const ownPolicy = optional({ priority: oneOf(0, 10, 30), definition: rarely(definition) });
const table = someOf(
  { "x-queue-mode": "lazy" },
  { "x-queue-version": 1 },
  { "x-queue-master-locator": "random" },
  { "x-queue-leader-locator": "balanced" },
  { "x-consumer-timeout": 600_000 },
  { "x-expires": 600_000 },
  { "x-expires": "600000" },
  { "x-max-age": "7D" },
  { "x-quorum-initial-group-size": 1 },
  { "x-team": "shop" },
);
const limits = {
  ttl: rarely(oneOf("1h")),
  maxLength: rarely(oneOf(10)),
  policy: rarely(ownPolicy),
  arguments: rarely(table),
};
const bindings = fc.uniqueArray(
  oneOf(...["a", "a.*", "#", "#.a.#", "#.a.#.b.#"].map((key) => ({ exchange: "orders", key })), { exchange: "jobs" }),
  { maxLength: 2 },
);

const queue = fc.oneof(
  optional({ ...limits, bindings, retry: oneOf({ delays: ["1s"] }), parking: optional({ queue: optional(limits) }) }),
  optional({ ...limits, bindings, parking: oneOf({ enabled: false }) }).map((args) => ({ ...args, type: "classic" })),
  optional({ ...limits, bindings }).map((args) => ({ ...args, deadLetter: { exchange: "jobs" } })),
  optional({ bindings, maxBytes: oneOf(1_000_000), arguments: rarely(table) }).map((args) => ({
    ...args,
    type: "stream",
  })),
);
const exchange = (type) =>
  optional({
    unroutable: oneOf({ enabled: false }, { by: "argument" }, { policy: { priority: 1 } }, {}),
    redelivery: rarely(oneOf({ window: 1 })),
  }).map((args) => ({ type, ...args }));
const policy = fc.record({
  pattern: oneOf(".*", "^orders$", "^billing$", "^billing", "parked$", "^jobs", "(?<!x)ing$", "*.parked"),
  applyTo: oneOf("all", "queues", "exchanges", "quorum_queues"),
  priority: oneOf(0, 1, 10, 20),
  definition,
});

function isValid(args) {
  try {
    return Boolean(planTopology("shop", args));
  } catch (error) {
    if (error instanceof DeclarationError) return false;
    throw error;
  }
}

export const declarations = fc
  .record({
    exchanges: fc.record({ orders: exchange("topic"), jobs: exchange("fanout") }),
    queues: optional({ billing: queue, audit: queue }),
    policies: fc.record({ one: rarely(policy), two: rarely(policy) }),
    unroutable: optional({ prefix: rarely(oneOf("ord")) }),
    accept: fc.subarray([
      { rule: "policy-shadowed", name: "one", reason: "Judged." },
      { rule: "classic-limit-drops", name: "billing", reason: "Judged." },
    ]),
  })
  .filter(isValid);
