import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import { CHECKOUT } from "../../dev/system";
import { pluginBroker, Vhost, waitFor } from "../support/broker";
import { depths } from "../support/consumer";
import { startScript } from "../support/process";
import { Stack } from "../support/stack";

describe("the examples", () => {
  let vhost: Vhost, stack: Stack;

  /** Deploys an example's topology, in the test's vhost, on the test's broker. */
  async function deploy(file: string, change = (topology) => topology) {
    const { config } = parse(readFileSync(join(CHECKOUT, "examples", file), "utf8"));
    const [[name, topology]] = Object.entries(config["rabbitmq-topology:topologies"]);
    change(topology);
    await stack.topologies({ [name]: { ...topology, vhost: vhost.name } }).up();
  }

  beforeEach(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
  });
  afterEach(() => vhost.remove());

  it("lost and found: an unknown key reaches both queues, and the publisher sees each outcome", async () => {
    await deploy("lost-and-found/Pulumi.example.yaml");
    assert.equal(
      (await vhost.api("GET", "exchanges", ["main-exchange"])).arguments["alternate-exchange"],
      "alternate-exchange",
    );

    const options = { env: { AMQP_URL: vhost.broker.amqpUrl(vhost.name) } };
    const { stdout, status } = await startScript("examples/lost-and-found/publisher.ts", [], options).done;
    const [known, unknown, bare, mistyped] = stdout.split("\n");
    assert.equal(status, 0);
    assert.equal(known, 'main-exchange / "": confirmed');
    assert.equal(unknown, 'main-exchange / "unknown": confirmed');
    assert.equal(bare, 'amq.direct / "unknown": returned, because nothing routes it');
    assert.match(mistyped, /^main-exchnage \/ "": channel closed: .*404/);
    assert.deepEqual(await depths(vhost), { "main-queue": 1, "unroutable-to-keep": 1, "unroutable-to-log": 1 });

    const consumer = startScript("examples/lost-and-found/consumer.ts", [], options);
    await waitFor("the consumer's line", () => consumer.seen.output.includes("\n")).finally(() =>
      consumer.child.kill(),
    );
    assert.match(consumer.seen.stdout, /^caught {"exchange":"main-exchange","routingKey":"unknown",/);
  });

  it("one catch-all for many: a single policy covers the prefix, later exchanges too, and nothing else", async () => {
    await deploy("catch-all/Pulumi.example.yaml");
    assert.deepEqual(await vhost.names("policies"), ["alt_exchange.prefix", "alt_queue.limits"]);
    await vhost.load({
      exchanges: ["primary_later", "non-primary-db", "primary"].map((name) => ({ name, type: "direct" })),
    });
    for (const exchange of ["non-primary-db", "primary", "primary_orders", "primary_later"])
      await vhost.publish(exchange, "any");

    assert.equal(await vhost.depth("alt_queue"), 2);
    for (const exchange of ["primary_orders", "primary_later"])
      assert.equal((await vhost.take("alt_queue")).fields.exchange, exchange);
  });

  it("a live exchange: gains a safety net under traffic, and stands after destroy", async () => {
    await vhost.remove();
    vhost = await Vhost.create({ name: "collector" });
    await vhost.load({
      exchanges: [{ name: "collector", type: "direct" }],
      queues: [{ name: "metrics" }],
      bindings: [{ source: "collector", destination: "metrics", routingKey: "metric" }],
    });
    const before = await vhost.snapshot();

    async function change() {
      await deploy("live-exchange/Pulumi.example.yaml");
      await vhost.publish("collector", "metirc");
      assert.equal((await vhost.take("unroutable")).fields.routingKey, "metirc");
      await stack.destroy();
    }
    let [confirmed, changing] = [0, true];
    // A refused publish rejects, and fails the test.
    async function publish() {
      for (; changing; confirmed++) await Promise.all([vhost.publish("collector", "metric"), sleep(10)]);
    }
    await Promise.all([publish(), change().finally(() => (changing = false))]);

    assert.equal(await vhost.depth("metrics"), confirmed);
    assert.deepEqual(await vhost.snapshot(), before);
  });

  describe("OroCommerce", () => {
    const chain = (topology) => topology.exchanges["oro.default"].redelivery;
    /** Oro's own 10 s, shortened. */
    const quick = (topology) => void (chain(topology).delays &&= ["300ms"]);
    const retry = (count, key = "oro.job", delay = "300") =>
      vhost.publish("oro.default.delayed", key, String(count), {
        headers: { "x-delay": delay, ...(count && { "oro-redeliver-count": count }) },
      });
    async function assertEnds(count, queue, key = "oro.job") {
      await retry(count, key);
      const { content, fields } = await vhost.take(queue);
      assert.deepEqual([content.toString(), fields.routingKey], [String(count), key]);
    }

    async function moveToPluginBroker(context) {
      const broker = await pluginBroker(context);
      await vhost.remove();
      [vhost, stack] = await Promise.all([Vhost.create({ broker }), Stack.create({ broker })]);
    }

    for (const form of ["wait-queues", "plugin"]) {
      it(`${form}, one queue: stops at count 5, and at 154 while the config says so`, async function () {
        if (form === "plugin") await moveToPluginBroker(this);
        const file = `orocommerce/Pulumi.${form}.yaml`;
        await deploy(file, quick);
        const { type, arguments: table } = await vhost.api("GET", "queues", ["oro.unprocessed"]);
        assert.deepEqual([type, table["x-max-priority"]], ["classic", 4]);
        // As Oro declares them at start-up.
        const channel = await vhost.channel();
        await channel.assertQueue("oro.default", { arguments: { "x-max-priority": 4 } });
        await channel.assertExchange("oro.default", "fanout");
        if (form === "plugin")
          await channel.assertExchange("oro.default.delayed", "x-delayed-message", {
            arguments: { "x-delayed-type": "fanout" },
          });

        for (const count of [undefined, 1, 4, 154]) await assertEnds(count, "oro.default");
        for (const count of [5, "5", 6]) await assertEnds(count, "oro.unprocessed");

        await deploy(file, (topology) => (quick(topology), (chain(topology).extraCounts = [154])));
        await assertEnds(154, "oro.unprocessed");
        await deploy(file, quick);
        await assertEnds(154, "oro.default");
        assert.deepEqual(await depths(vhost), {});
      });

      it(`${form}, divided: a retry returns to its own queue, or to the catch-all`, async function () {
        if (form === "plugin") await moveToPluginBroker(this);
        await deploy("orocommerce/Pulumi.divided.yaml", (topology) => {
          quick(topology);
          if (form === "plugin") Object.assign(chain(topology), { plugin: true, delays: undefined });
        });
        await assertEnds(1, "oro.search", "oro.search.reindex");
        await assertEnds(1, "oro.default", "oro.email.send");
        await assertEnds(5, "oro.unprocessed", "oro.search.reindex");
        assert.deepEqual(await depths(vhost), {});
      });
    }

    it("a stock install: gains the limit without losing a pending retry", async function () {
      await moveToPluginBroker(this);
      await vhost.load({
        exchanges: [
          { name: "oro.default", type: "fanout" },
          { name: "oro.default.delayed", type: "x-delayed-message", arguments: { "x-delayed-type": "fanout" } },
        ],
        queues: [{ name: "oro.default", arguments: { "x-max-priority": 4 } }],
        bindings: ["oro.default", "oro.default.delayed"].map((source) => ({ source, destination: "oro.default" })),
      });
      await retry(2, "oro.job", "60000");
      await deploy("orocommerce/Pulumi.stock.yaml");
      await vhost.api("DELETE", "bindings", ["e", "oro.default.delayed", "q", "oro.default", "~"]);
      assert.equal(await vhost.depth("oro.default"), 0, "the retry should still be pending");

      await assertEnds(5, "oro.unprocessed");
      assert.equal((await vhost.take("oro.default")).content.toString(), "2");
      assert.deepEqual(await depths(vhost), {});
    });
  });
});
