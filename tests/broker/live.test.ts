import assert from "node:assert/strict";
import { readFacts } from "../../client/facts";
import { Comparison } from "../../model/live";
import { userTag } from "../../model/rabbitmq/roles";
import { planTopology } from "../../model/plan";
import { Vhost } from "../support/broker";

const policy = (name, pattern, priority, definition, applyTo = "all") => ({
  name,
  pattern,
  priority,
  definition,
  applyTo,
});
const SHOP = {
  exchanges: { orders: { type: "topic" } },
  queues: { billing: { bindings: [{ exchange: "orders", key: "paid" }], ttl: "1h" } },
};
const LEGACY = { exchanges: { legacy: { existing: true } } };
const legacy = (table = {}) => ({ name: "legacy", type: "direct", arguments: table });

describe("a declaration laid over a live broker", () => {
  let vhost: Vhost;
  beforeEach(async () => (vhost = await Vhost.create()));
  afterEach(() => vhost.remove());

  async function verdicts(args, { name = vhost.name, adjust = (facts) => facts } = {}) {
    const plan = planTopology("shop", { vhost: name, ...args });
    const facts = await readFacts(vhost.broker.management, name, { users: true, vhost: true });
    adjust(facts);
    return new Comparison([plan], facts).verdicts(plan);
  }
  const errors = async (...terms) =>
    (await verdicts(...terms)).filter(({ level }) => level === "error").map(({ rule, name }) => `${rule} ${name}`);

  const stops = [
    [
      "a policy that outranks ours",
      { policies: [policy("ttl-all", "^orders$", 20, { "message-ttl": 1 })] },
      SHOP,
      "policy-shadowed orders",
    ],
    [
      "a policy that outranks a queue's limits",
      { policies: [policy("q", "^billing$", 20, { "consumer-timeout": 600000 })] },
      SHOP,
      "policy-shadowed billing",
    ],
    [
      "a policy that ties with ours",
      { policies: [policy("p", "^orders$", 10, { expires: 1 })] },
      SHOP,
      "policy-tie orders",
    ],
    [
      "ours displacing an alternate exchange",
      { exchanges: [legacy()], policies: [policy("p", "^legacy$", 0, { "alternate-exchange": "amq.fanout" })] },
      LEGACY,
      "policy-displaced legacy",
    ],
    [
      "ours displacing a queue's limit",
      { policies: [policy("p", "^billing$", 3, { "max-length": 5 })] },
      SHOP,
      "policy-displaced billing",
    ],
    [
      "a TTL on a holding queue",
      { policies: [policy("p", "parked$", 0, { "message-ttl": 1000 })] },
      SHOP,
      "ttl-drops billing.parked",
    ],
    [
      "an expiry on a holding queue",
      { policies: [policy("p", "unroutable$", 0, { expires: 1000 })] },
      SHOP,
      "queue-expires shop.unroutable",
    ],
    [
      "a limit that drops from a holding queue",
      { policies: [policy("p", "parked$", 0, { "max-length": 9, overflow: "drop-head" })] },
      SHOP,
      "overflow-drops billing.parked",
    ],
    [
      "a catch-all that drops from a holding queue",
      { policies: [policy("p", ".*", 0, { "max-length": 2, overflow: "drop-head" }, "queues")] },
      { exchanges: SHOP.exchanges },
      "overflow-drops shop.unroutable",
    ],
    [
      "a TTL on an existing holding queue",
      { queues: [{ name: "keep" }], policies: [policy("p", "^keep$", 0, { "message-ttl": 1000 })] },
      { exchanges: SHOP.exchanges, unroutable: { queues: [{ name: "keep", existing: true }] } },
      "ttl-drops keep",
    ],
    [
      "a tie that would lift a queue's TTL",
      { policies: [policy("p", "^billing$", 10, { "queue-version": 2 })] },
      SHOP,
      "policy-tie billing",
    ],
    [
      "a policy for everything but one word",
      { policies: [policy("p", "^((?!amq\\.).)*$", 50, { expires: 1 }, "exchanges")] },
      SHOP,
      "policy-shadowed orders",
    ],
    [
      "a pattern that only the broker can evaluate, and that may outrank ours",
      { policies: [policy("p", "(?<!x)orders$", 50, { expires: 1 }, "exchanges")] },
      SHOP,
      "cannot-tell orders",
    ],
    [
      "such a pattern that may drop from a holding queue",
      { policies: [policy("p", "(?<!x)able$", 0, { "message-ttl": 1 })] },
      { exchanges: SHOP.exchanges },
      "cannot-tell shop.unroutable",
    ],
    ["a missing existing exchange", {}, LEGACY, "existing-missing legacy"],
    [
      "an existing exchange with its own alternate",
      { exchanges: [legacy({ "alternate-exchange": "amq.fanout" })] },
      LEGACY,
      "alternate-already-set legacy",
    ],
    ["a queue that someone else created", { queues: [{ name: "billing" }] }, SHOP, "name-taken billing"],
    [
      "an exchange that someone else created",
      { exchanges: [{ name: "orders", type: "topic" }] },
      SHOP,
      "name-taken orders",
    ],
    [
      "another policy of our policy's name",
      { policies: [policy("orders.unroutable", "^else$", 0, { expires: 1 })] },
      SHOP,
      "name-taken orders.unroutable",
    ],
    ["a missing plugin", {}, { exchanges: { shards: { type: "x-consistent-hash" } } }, "plugin-missing shards"],
    [
      "an application that is the deployer",
      {},
      { ...SHOP, applications: { guest: { existing: true, consumesFrom: ["billing"] } } },
      "name-taken guest",
    ],
  ];
  for (const [title, objects, args, expected] of stops) {
    it(`stops on ${title}`, async () => {
      await vhost.load(objects);
      assert.deepEqual(await errors(args), [expected]);
      const [rule, name] = expected.split(" ");
      assert.deepEqual(await errors({ ...args, accept: [{ rule, name, reason: "Judged." }] }), []);
    });
  }

  it("stops on a missing vhost, unless it is asked to create it", async () => {
    assert.deepEqual(await errors(SHOP, { name: "absent" }), ["vhost-missing absent"]);
    assert.deepEqual(await verdicts({ ...SHOP, createVhost: true }, { name: "absent" }), []);
  });

  it("stops before creating a vhost erases its settings", async () => {
    await vhost.api("PUT", "vhosts", [], { description: "Ours" });
    assert.deepEqual(await errors({ ...SHOP, createVhost: true }), [`name-taken ${vhost.name}`]);
  });

  it("stops on a user that someone else created", async () => {
    await vhost.broker.management.send("PUT", ["users", "someone"], {}, { password: "p", tags: [] });
    assert.deepEqual(
      await errors({ ...SHOP, applications: { someone: { password: "p", consumesFrom: ["billing"] } } }),
      ["name-taken someone"],
    );
  });

  it("stops on a user of another topology, whose old declaration would delete it, unless that is a rename", async () => {
    await vhost.broker.management.send(
      "PUT",
      ["users", "mover"],
      {},
      { password: "p", tags: [userTag(vhost.name, "store")] },
    );
    const args = { ...SHOP, applications: { mover: { password: "p", consumesFrom: ["billing"] } } };
    assert.deepEqual(await errors(args), ["name-taken mover"]);
    assert.deepEqual(await errors({ ...args, renamedFrom: "store" }), []);
  });

  it("names the cause once when a listed policy outranks a pattern's", async () => {
    const policies = { all: { pattern: "^(orders|billing)$", priority: 20, definition: { "max-length": 5 } } };
    assert.deepEqual((await errors({ ...SHOP, policies })).sort(), [
      "policy-shadowed billing",
      "policy-shadowed orders",
    ]);
  });

  it("stops on a broker that reports a version too old for retry", async () => {
    const adjust = (facts) => (facts.definitions.version = "3.12.14");
    assert.deepEqual(await errors({ queues: { q: { retry: { delays: ["1s"] } } } }, { adjust }), [
      "broker-too-old q.first",
    ]);
    assert.deepEqual(await errors({ queues: { q: {} } }, { adjust }), []);
  });

  it("says nothing of other people's flaws", async () => {
    await vhost.load({
      exchanges: [legacy({ "alternate-exchange": "gone" })],
      queues: [{ name: "theirs", arguments: { "x-dead-letter-exchange": "gone" } }],
    });
    assert.deepEqual(await verdicts(SHOP), []);
  });

  it("is not stopped by a managed service's catch-all policies", async () => {
    const limits = { "max-length": 8_000_000, overflow: "reject-publish" };
    await vhost.load({
      policies: [policy("default-0", ".*", 0, limits), policy("default-1", ".*", 1, { ...limits, "queue-version": 2 })],
    });
    assert.deepEqual(
      await errors({
        ...SHOP,
        policies: { mine: { pattern: "^billing.parked$", definition: { "consumer-timeout": 600000 } } },
      }),
      [],
    );
  });

  it("knows its own exchange, with no safety net or after an application declared it again", async () => {
    await vhost.load(
      planTopology("shop", { exchanges: { orders: { type: "topic", unroutable: { enabled: false } } } }).definitions,
    );
    assert.deepEqual(await verdicts(SHOP), []);
    await vhost.load(planTopology("shop", SHOP).definitions);
    await vhost.api("DELETE", "exchanges", ["orders"]);
    await vhost.load({ exchanges: [{ name: "orders", type: "topic" }] });
    assert.deepEqual(await verdicts(SHOP), []);
  });

  it("stops on a binding that takes retries past a chain's limit", async () => {
    const chain = { ...SHOP, exchanges: { orders: { type: "topic", redelivery: {} } } };
    await vhost.load(planTopology("shop", chain).definitions);
    await vhost.load({ bindings: [{ source: "orders.delayed", destination: "billing" }] });
    assert.deepEqual(await errors(chain), ["limit-bypassed orders.delayed"]);
  });

  it("passes once the displaced keys are copied", async () => {
    await vhost.load({ policies: [policy("p", "^billing$", 3, { "max-length": 5 })] });
    assert.deepEqual(await errors({ queues: { billing: { ttl: "1h", maxLength: 5 } } }), []);
  });

  it("says nothing about its own earlier deployment, or what the run is about to change", async () => {
    const declared = (delays, queue = {}) => ({
      exchanges: { orders: { type: "topic", redelivery: { delays } } },
      queues: { billing: { bindings: [{ exchange: "orders" }], retry: { delays }, parking: { queue } } },
    });
    await vhost.load(planTopology("shop", declared(["1s", "2s"], { ttl: "1d" })).definitions);
    assert.deepEqual(await verdicts(declared(["3s"])), []);
  });
});
