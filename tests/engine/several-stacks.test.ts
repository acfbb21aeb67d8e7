import assert from "node:assert/strict";
import amqp from "amqplib";
import { Traffic } from "../../bench/traffic";
import { Vhost } from "../support/broker";
import { Stack } from "../support/stack";

const UP = ["up", "--skip-preview", "--yes"];

describe("two stacks on one broker", () => {
  let vhost: Vhost, a: Stack, b: Stack, traffic: Traffic;

  beforeEach(async () => {
    [vhost, a, b] = await Promise.all([Vhost.create(), Stack.create({ name: "a" }), Stack.create({ name: "b" })]);
  });
  afterEach(async () => {
    await traffic?.close();
    await vhost.remove();
  });

  const topic = { type: "topic" };
  const from = (exchange, key) => ({ bindings: [{ exchange, key, existing: true }] });
  const billing = { ...from("orders", "paid"), retry: { delays: ["200ms"] } };

  it("bind to each other, share an on-call user, and move a queue under traffic", async () => {
    const oncall = `${vhost.name}-oncall`;
    const shop = (queues) => ({
      shop: {
        vhost: vhost.name,
        exchanges: { orders: topic },
        queues: { refunds: from("payments", "refunded"), ...queues },
        applications: { [oncall]: { password: "p", operator: true } },
      },
    });
    const finance = (queues, more = {}) => ({
      finance: {
        vhost: vhost.name,
        protect: false,
        exchanges: { payments: topic },
        queues: { ledger: from("orders", "booked"), ...queues },
        applications: { [oncall]: { existing: true, operator: true } },
        ...more,
      },
    });
    const readable = async () => {
      const { read } = await vhost.api("GET", "permissions", [oncall]);
      return ["refunds.parked", "ledger.parked"].filter((queue) => new RegExp(read).test(queue));
    };

    assert.match(
      (await a.topologies(shop({ billing })).up()).output,
      /warning {2}existing-missing {2}exchange "payments"/,
    );
    traffic = new Traffic({
      brokers: [vhost.broker],
      vhost: vhost.name,
      exchange: "orders",
      key: "paid",
      queue: "billing",
      perSecond: 20,
    });
    const refused = await b
      .topologies(finance({ billing }, { exchanges: { payments: topic, orders: { existing: true } } }))
      .fail(...UP);
    assert.match(refused, /queue "billing" belongs to the stack organization\/rabbitmq-topology\/a/);
    assert.match(refused, /policy "orders.unroutable" belongs to the stack/);

    await b.topologies(finance({ billing: { ...billing, takeOver: true } })).up();
    assert.deepEqual(await readable(), ["refunds.parked", "ledger.parked"]);
    assert.match((await a.topologies(shop({})).up()).output, /queue "billing" is handed over to the stack .*\/b/);
    await a.up();
    assert.deepEqual(await readable(), ["refunds.parked", "ledger.parked"]);
    await vhost.publish("payments", "refunded");
    assert.equal(await vhost.depth("refunds"), 1);

    await traffic.flow(25);
    const { lost, duplicated } = await traffic.drain(["billing.parked"], ["refunds", "shop.unroutable"]);
    assert.deepEqual([lost, duplicated, traffic.deliveries], [0, 0, 2 * traffic.confirmed]);

    await b.topologies(finance({ billing }, { applications: {} })).up();
    assert.deepEqual(await readable(), ["refunds.parked"]);
    await b.destroy();
    assert.deepEqual(await readable(), ["refunds.parked"]);
    await vhost.publish("orders", "unknown");
    assert.equal(await vhost.depth("shop.unroutable"), 1);
  });

  it("need no administrator, and refuse first a deployer who may not keep records", async () => {
    const user = `${vhost.name}-deployer`;
    await vhost.broker.management.send("PUT", ["users", user], {}, { password: "p", tags: "policymaker" });
    const permit = (pattern) =>
      vhost.api("PUT", "permissions", [user], { configure: pattern, write: pattern, read: pattern });
    a.topologies(
      { shop: { vhost: vhost.name, exchanges: { "shop.orders": topic } } },
      { "rabbitmq:username": user, "rabbitmq:password": "p" },
    );

    await permit("^shop[.]");
    const before = await vhost.snapshot();
    assert.match(await a.fail(...UP), /may not declare the exchange "rabbitmq-topology:.*:a"/);
    assert.deepEqual(await vhost.snapshot(), before);

    await permit("^(shop[.].*|rabbitmq-topology:.*)$");
    await a.up();
    await vhost.publish("shop.orders", "unknown");
    assert.equal(await vhost.depth("shop.unroutable"), 1);
  });

  it("serve two environments from one declaration, with a prefix for the users of one", async () => {
    const user = `${vhost.name}-app`;
    const shared = {
      exchanges: { orders: topic },
      applications: { [user]: { password: "p", publishesTo: ["orders"] } },
    };
    const staging = await Vhost.create();
    await a.topologies({ shop: { ...shared, vhost: vhost.name } }).up();
    assert.match(
      await b.topologies({ shop: { ...shared, vhost: staging.name } }).fail(...UP),
      /name-taken[^]*userPrefix/,
    );
    await b.topologies({ shop: { ...shared, vhost: staging.name, userPrefix: "staging-" } }).up();
    const connection = await amqp.connect(
      staging.broker.amqpUrl(staging.name).replace("guest:guest", `staging-${user}:p`),
    );
    await connection.close();
    await staging.remove();
  });
});
