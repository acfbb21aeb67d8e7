// What a user of release 0.1.0 has stored must open whole in every later release. Never regenerate these fixtures.
//
// They are in fixtures/released-0.1.0, and were recorded from commit 625c2e7 on RabbitMQ 4.3.6:
// 1. `pulumi up` ran program.ts, with that commit's package, on Pulumi.test.yaml. The passphrase is empty.
// 2. state.json is `pulumi stack export`, less each resource's `sourcePosition` and `stackTrace`.
// 3. broker.json is `GET /api/definitions`, less the three fields that name the cluster.
// 4. The two messages of SAVED were rejected from "invoices", and that commit's `peek invoices.parked --save` wrote
//    saved.jsonl.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";
import { PASSWORD } from "../fixtures/released-0.1.0/program";
import { privateBroker, Vhost, waitFor } from "../support/broker";
import { depths } from "../support/consumer";
import { drain, numbers } from "../support/operations";
import { cli } from "../support/process";
import { Stack } from "../support/stack";

const fixture = (name: string) => join(__dirname, "..", "fixtures", "released-0.1.0", name);
const read = (name: string) => readFileSync(fixture(name), "utf8");

/** One message for each state: where it is published, the queue that then rejects it, and the queue that it is in. */
const MESSAGES = {
  shop: [
    { exchange: "shop.orders", key: "order.paid", rejectedBy: "billing", queue: "billing.wait.1.1h" },
    { exchange: "shop.orders", key: "order.invoiced", rejectedBy: "invoices", queue: "invoices.parked" },
    {
      exchange: "shop.orders",
      key: "order.shipped",
      headers: { zone: 5 },
      rejectedBy: "shipping",
      queue: "shipping.parked",
    },
    { exchange: "shop.orders", key: "order.refunded", queue: "billing" },
    { exchange: "shop.orders", key: "order.shipped", headers: { zone: 5 }, queue: "shipping" },
    { exchange: "shop.orders", key: "order.payed", queue: "shop.unroutable" },
    { exchange: "jobs", key: "resize", queue: "worker" },
    { exchange: "jobs.delayed", key: "resize", headers: { "x-delay": 1_800_000 }, queue: "jobs.delayed.30m" },
    {
      exchange: "jobs.redelivery.control",
      key: "resize",
      headers: { "redeliver-count": 3 },
      queue: "jobs.unprocessed",
    },
  ],
  "/": [
    { exchange: "mail.out", key: "send", rejectedBy: "sender", queue: "sender.wait.1.1h" },
    { exchange: "mail.out", key: "send", queue: "sender" },
    { exchange: "mail.out", key: "sned", queue: "lost" },
    { exchange: "mail.out.delayed", key: "send", headers: { "redeliver-count": 1 }, queue: "mail.out.delayed.1h" },
    {
      exchange: "mail.out.redelivery.control",
      key: "send",
      headers: { "redeliver-count": 2 },
      queue: "mail.out.unprocessed",
    },
  ],
};

/** What is published in "shop" during the upgrade. */
const FLOWING = [
  { exchange: "shop.orders", queue: "shop.unroutable" },
  { exchange: "jobs.redelivery.control", headers: { "redeliver-count": 2 }, queue: "worker" },
  { exchange: "jobs.redelivery.control", headers: { "redeliver-count": 3 }, queue: "jobs.unprocessed" },
];

/** An exchange and a control exchange, and the queues that keep what that release would have lost or let circle. */
const GAINED = {
  shop: ["shop.orders", "jobs.redelivery.control", "shop.unroutable.expired", "jobs.unprocessed"],
  "/": ["mail.out", "mail.out.redelivery.control", "lost.expired", "mail.out.unprocessed"],
};

const SAVED = [
  { body: Buffer.from([0, 255, 128, 10]), messageId: "saved-2", headers: { raw: Buffer.from([254, 1]) } },
  {
    body: Buffer.from('{"invoice":"é-17"}'),
    messageId: "saved-1",
    contentType: "application/json",
    priority: 3,
    timestamp: 1_700_000_000,
    headers: { tenant: "north", nested: { list: [1, "two"] }, big: 5_000_000_000, ratio: 0.5 },
  },
];

async function fill(vhost: Vhost, label: string) {
  const channel = await vhost.channel();
  for (const { exchange, key, headers, rejectedBy, queue } of MESSAGES[vhost.name]) {
    await vhost.publish(exchange, key, `${label} ${queue}`, { headers });
    if (rejectedBy) channel.reject(await waitFor(`a message in ${rejectedBy}`, () => channel.get(rejectedBy)), false);
    await vhost.waitForDepth(queue, 1);
  }
}

/** Publishes numbered messages to the queues in `FLOWING` until `work` ends. Returns its result, and how many each got. */
async function underTraffic(vhost: Vhost, work: Promise<unknown>) {
  let [isRunning, confirmed] = [true, 0];
  async function publish() {
    for (; isRunning; confirmed++) {
      const sent = FLOWING.map(({ exchange, headers }) => vhost.publish(exchange, "typo", `${confirmed}`, { headers }));
      await Promise.all([...sent, sleep(20)]);
    }
  }
  const [result] = await Promise.all([work.finally(() => (isRunning = false)), publish()]);
  return [result, confirmed];
}

/** Takes every message, which must be exactly those of `fill`, and then those of the traffic. */
async function assertHolds(vhost: Vhost, label: string, flowed = 0) {
  const queues = MESSAGES[vhost.name].map(({ queue }) => queue);
  const later = (name) => (FLOWING.some(({ queue }) => queue === name) ? flowed : 0);
  assert.deepEqual(await depths(vhost), Object.fromEntries(queues.map((queue) => [queue, 1 + later(queue)])));
  for (const queue of queues) {
    assert.equal((await vhost.take(queue)).content.toString(), `${label} ${queue}`);
    assert.deepEqual(await drain(vhost, queue), numbers(later(queue)));
  }
}

describe("what release 0.1.0 left", () => {
  let broker;

  beforeEach(async () => {
    broker = await privateBroker();
    await broker.management.send("POST", ["definitions"], {}, JSON.parse(read("broker.json")));
  });
  afterEach(() => broker.remove());

  it("is upgraded by one plain up, which deletes and replaces nothing, and keeps every message", async () => {
    const stack = (await Stack.create({ broker })).write("Pulumi.test.yaml", read("Pulumi.test.yaml"));
    stack.program(`module.exports = require(${JSON.stringify(fixture("program.ts"))}).declare(ours);`);
    await stack.succeed("stack", "import", "--file", fixture("state.json"));
    const vhosts = Object.keys(MESSAGES).map((name) => new Vhost(broker, name));
    for (const vhost of vhosts) await fill(vhost, "before");
    const before = await Promise.all(vhosts.map((vhost) => vhost.snapshot()));
    const policies = await Promise.all(vhosts.map((vhost) => vhost.api("GET", "policies")));

    const [{ output }, flowed] = await underTraffic(vhosts[0], stack.succeed("up", "--yes"));

    const [{ resourceChanges }] = JSON.parse((await stack.succeed("stack", "history", "--json")).stdout);
    const harmful = Object.keys(resourceChanges).filter((step) => !["same", "update", "create", "read"].includes(step));
    assert.deepEqual(harmful, [], output);
    const ids = new Map((await stack.resources()).map(({ urn, id }) => [urn, id]));
    const { resources } = JSON.parse(read("state.json")).deployment;
    const gone = resources.filter(({ urn, id }) => !ids.has(urn) || ids.get(urn) !== id).map(({ urn }) => urn);
    assert.deepEqual(gone, []);

    for (const [index, vhost] of vhosts.entries()) {
      const now = await vhost.snapshot();
      for (const kind of ["queues", "exchanges", "bindings"]) {
        const changed = before[index][kind].filter((object) => !now[kind].includes(object));
        assert.deepEqual(changed, []);
      }
      for (const { name, definition } of policies[index]) {
        assert.deepEqual((await vhost.api("GET", "policies", [name])).definition, definition, name);
      }
      await assertHolds(vhost, "before", flowed);
      await fill(vhost, "after");
      await assertHolds(vhost, "after");

      const [exchange, control, kept, stopped] = GAINED[vhost.name];
      await vhost.publish(exchange, "typo", "brief", { expiration: 1 });
      await vhost.publish(control, "send", "far", { headers: { "redeliver-count": 50 } });
      assert.equal((await vhost.take(kept)).content.toString(), "brief");
      assert.equal((await vhost.take(stopped)).content.toString(), "far");
      await vhost.close();
    }

    const inForce = JSON.parse(
      await broker.control("list_queues", "-p", "shop", "--formatter", "json", "name", "policy"),
    );
    assert.deepEqual(Object.fromEntries(inForce.flatMap(({ name, policy }) => (policy ? [[name, policy]] : []))), {
      billing: "billing.limits",
      shipping: "shipping.limits",
      "shop.unroutable": "shop.unroutable.limits",
      worker: "slow-workers",
    });

    // The users keep their passwords and their rights.
    const shopfront = await amqp.connect(broker.amqpUrl("shop").replace("guest:guest", `shopfront:${PASSWORD}`));
    const channel = await shopfront.createConfirmChannel();
    channel.publish("shop.orders", "order.payed", Buffer.from("mistyped"));
    await channel.waitForConfirms();
    await shopfront.close();
    const env = { ...broker.env, RABBITMQ_USERNAME: "oncall", RABBITMQ_PASSWORD: PASSWORD };
    const peek = await cli(["peek", "shop.unroutable", "--vhost", "shop"], { env });
    assert.match(peek.stdout, /mistyped/, peek.output);
  });

  it("has a file of saved messages replayed whole, to the queue that failed them", async () => {
    const args = ["replay", "invoices.parked", "--vhost", "shop", "--from", fixture("saved.jsonl")];
    const { status, output } = await cli(args, { env: broker.env });
    assert.equal(status, 0, output);

    const vhost = new Vhost(broker, "shop");
    assert.deepEqual(await depths(vhost), { invoices: SAVED.length });
    const replayed = [await vhost.take("invoices"), await vhost.take("invoices")];
    for (const { body, headers, ...sent } of SAVED) {
      const { content, fields, properties } = replayed.find((one) => one.properties.messageId === sent.messageId);
      assert.deepEqual([content, fields.routingKey], [body, "order.invoiced"]);
      assert.deepEqual(properties, { ...properties, ...sent, deliveryMode: 2 });
      assert.deepEqual(properties.headers, { ...properties.headers, ...headers });
    }
    await vhost.close();
  });
});
