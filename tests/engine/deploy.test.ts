import assert from "node:assert/strict";
import { privateBroker, Vhost } from "../support/broker";
import { Stack } from "../support/stack";

/** One of everything that a declaration can hold. */
const everything = (vhost: string) => ({
  shop: {
    vhost,
    createVhost: true,
    exchanges: {
      orders: { type: "topic" },
      "50% öff #1": { type: "direct", unroutable: { exchange: "lost", by: "argument" } },
      jobs: { type: "fanout", redelivery: { limit: 3, window: 1, delays: ["1s"] } },
      regions: { type: "headers", bindings: [{ exchange: "orders", key: "order.#" }] },
      shards: { type: "x-modulus-hash" },
      "amq.topic": { existing: true },
    },
    queues: {
      billing: {
        bindings: [{ exchange: "orders", keys: ["order.paid", "order.refunded"] }],
        retry: { delays: ["1s"] },
        ttl: "1h",
        maxLength: 1000,
      },
      "eu ✓": {
        type: "classic",
        maxPriority: 4,
        parking: { enabled: false },
        bindings: [
          { exchange: "regions", headers: { zone: 5, "x-live": true } },
          { exchange: "50% öff #1", key: "a/b %2F ~" },
          { exchange: "amq.topic", key: "eu.*" },
          { exchange: "shards" },
        ],
      },
      log: {
        type: "stream",
        maxBytes: 20_000_000,
        arguments: { "x-initial-cluster-size": 1 },
        bindings: [{ exchange: "jobs" }],
      },
      mail: { singleActiveConsumer: true, deadLetter: { exchange: "orders", key: "mail.failed" } },
    },
    policies: { timeouts: { pattern: "^mail$", applyTo: "queues", definition: { "consumer-timeout": 600_000 } } },
  },
  // Sorts first, and needs the vhost and the exchange that "shop" creates.
  audit: {
    vhost,
    queues: {
      audit: { parking: { enabled: false }, bindings: [{ exchange: "orders", existing: true, key: "*.paid" }] },
    },
  },
});

function reversed(value) {
  if (Array.isArray(value)) return value.map(reversed).reverse();
  if (typeof value !== "object") return value;
  return Object.fromEntries(reversed(Object.entries(value)).map(([inner, key]) => [key, inner]));
}

describe("pulumi up", () => {
  let vhost: Vhost, stack: Stack;

  before(async () => {
    const broker = await privateBroker({ plugins: ["rabbitmq_sharding"] });
    vhost = new Vhost(broker, "shop/eu");
    stack = await Stack.create({ broker });
    await stack.topologies(everything(vhost.name)).succeed("up", "--yes");
  });
  after(() => vhost.broker.remove());

  it("routes by key, by header and through another exchange", async () => {
    await vhost.publish("orders", "order.refunded", "refund", { headers: { zone: 5, "x-live": true } });
    assert.equal((await vhost.take("billing")).content.toString(), "refund");
    assert.equal((await vhost.take("eu ✓")).content.toString(), "refund");
    for (const [exchange, key] of [
      ["50% öff #1", "a/b %2F ~"],
      ["amq.topic", "eu.west"],
      ["shards", "any"],
    ]) {
      await vhost.publish(exchange, key);
      assert.equal((await vhost.take("eu ✓")).fields.exchange, exchange);
    }
    assert.equal(await vhost.depth("shop.unroutable"), 0);
  });

  it("keeps what a declared, a built-in or a downstream exchange cannot route", async () => {
    await vhost.publish("orders", "oder.paid.typo");
    await vhost.publish("amq.topic", "us.east");
    await vhost.publish("orders", "order.new", "message", { headers: { zone: 5 } });
    await vhost.publish("50% öff #1", "other");
    for (const key of ["oder.paid.typo", "us.east", "order.new"])
      assert.equal((await vhost.take("shop.unroutable")).fields.routingKey, key);
    assert.equal((await vhost.take("lost")).fields.routingKey, "other");
  });

  it("sends numbers as numbers", async () => {
    assert.equal((await vhost.api("GET", "queues", ["log"])).arguments["x-initial-cluster-size"], 1);
    assert.deepEqual((await vhost.api("GET", "policies", ["billing.limits"])).definition, {
      "message-ttl": 3_600_000,
      "max-length": 1000,
    });
    const [binding] = await vhost.api("GET", "exchanges", ["regions", "bindings", "source"]);
    assert.deepEqual(binding.arguments, { zone: 5, "x-live": true, "x-match": "all-with-x" });
  });

  it("gives applications their names", async () => {
    const { shop } = (await stack.outputs()).topologies;
    assert.equal(shop.vhost, "shop/eu");
    assert.deepEqual(shop.exchanges.jobs, {
      name: "jobs",
      alternateExchange: "shop.unroutable",
      unroutableQueues: ["shop.unroutable"],
      expiredQueues: ["shop.unroutable.expired"],
      redelivery: {
        delayedExchange: "jobs.delayed",
        countHeader: "redeliver-count",
        limit: 3,
        unprocessedQueue: "jobs.unprocessed",
      },
    });
    assert.equal(shop.queues.billing.parkedQueue, "billing.parked");

    const channel = await vhost.channel();
    await channel.assertQueue("billing", { arguments: shop.queues.billing.arguments });
    await assert.rejects(channel.assertQueue("billing"), /406/);
  });

  it("changes nothing the second time, after a refresh, or when the config is reordered", async () => {
    await stack.up("--expect-no-changes");
    await stack.up("--refresh", "--expect-no-changes");
    await stack.topologies(reversed(everything(vhost.name))).up("--expect-no-changes");
  });

  it("restores the bindings of an exchange that was recreated by hand", async () => {
    const bindings = async () => (await vhost.snapshot()).bindings;
    const before = await bindings();
    await vhost.api("DELETE", "exchanges", ["orders"]);
    await vhost.api("PUT", "exchanges", ["orders"], { type: "topic", durable: true });
    assert.notDeepEqual(await bindings(), before);
    await stack.up();
    assert.deepEqual(await bindings(), before);
    await stack.up("--expect-no-changes");
  });

  it("keeps messages across a restart of the broker", async () => {
    await vhost.publish("orders", "order.paid", "paid", { headers: { zone: 5, "x-live": true } });
    await vhost.publish("orders", "typo", "mistyped");
    await vhost.broker.stop();
    await vhost.broker.start();
    for (const queue of ["billing", "audit", "eu ✓"])
      assert.equal((await vhost.take(queue)).content.toString(), "paid");
    assert.equal((await vhost.take("shop.unroutable")).content.toString(), "mistyped");
  });
});
