import assert from "node:assert/strict";
import { reject, republish } from "../../bench/traffic";
import { peek } from "../../operations/peek";
import { needDelayedPlugin, waitFor } from "../support/broker";
import { consume, depths, gaps, useTopologies } from "../support/consumer";
import { drain, numbers, targetOf } from "../support/operations";

const KEY = "job.resize";
const COUNT = "redeliver-count";
const CHAIN = { delayedExchange: "jobs.delayed", countHeader: COUNT };
/** Above 127, because the plugin ignores a delay that amqplib encodes in one byte. */
const DELAY = 300;

const acknowledge = (channel, message) => channel.ack(message);

describe("a redelivery chain on a broker", () => {
  const deploy = useTopologies();
  const jobs = (redelivery, worker = {}) =>
    deploy({
      exchanges: { jobs: { type: "topic", redelivery } },
      queues: { worker: { bindings: [{ exchange: "jobs", key: KEY }], ...worker } },
    });

  for (const plugin of [false, true]) {
    describe(plugin ? "with the plugin" : "with wait queues", () => {
      function chain(context, settings = {}, worker = {}) {
        if (plugin) needDelayedPlugin(context);
        return jobs({ ...(plugin ? { plugin } : { delays: [`${DELAY}ms`, "1h"] }), ...settings }, worker);
      }
      const send = (vhost, headers, key = KEY) =>
        vhost.publish(CHAIN.delayedExchange, key, JSON.stringify(headers), {
          headers: { "x-delay": DELAY, ...headers },
        });

      it("returns counts under the limit, and with uncounted no count, after the delay and with their key", async function () {
        const vhost = await chain(this, { uncounted: true });
        const deliveries = await consume(vhost, "worker", acknowledge);
        const counted = [1, 2, 3, 4, "4"].map((count) => ({ [COUNT]: count }));
        const sent = new Map();
        for (const headers of [{}, ...counted, { "x-delay": String(DELAY) }]) {
          sent.set(JSON.stringify(headers), Date.now());
          await send(vhost, headers);
        }

        await waitFor("every message", () => deliveries.length >= sent.size);
        assert.deepEqual(deliveries.map(({ body }) => body).sort(), [...sent.keys()].sort());
        for (const { body, at, fields, properties } of deliveries) {
          assert.ok(at - sent.get(body) >= DELAY, `${body} came back after ${at - sent.get(body)} ms`);
          assert.equal(fields.routingKey, KEY);
          assert.equal(properties.headers[COUNT], JSON.parse(body)[COUNT]);
        }
        assert.deepEqual(await depths(vhost), {});
      });

      it("parks the counts from the limit up, as integers and as strings", async function () {
        const vhost = await chain(this);
        const counts = [5, "5", 6, 9, 10, "154"];
        for (const count of counts) await send(vhost, { [COUNT]: count });
        await vhost.waitForDepth("jobs.unprocessed", counts.length);
        assert.deepEqual(await depths(vhost), { "jobs.unprocessed": counts.length });

        const parked = await Promise.all(counts.map(() => vhost.take("jobs.unprocessed")));
        assert.deepEqual(new Set(parked.map(({ properties }) => properties.headers[COUNT])), new Set(counts));
        assert.deepEqual(new Set(parked.map(({ fields }) => fields.routingKey)), new Set([KEY]));
      });

      it("parks a float and a message with no count, and peek says which", async function () {
        const vhost = await chain(this);
        for (const value of [1, 5]) await send(vhost, { [COUNT]: { "!": "double", value } });
        await send(vhost, {});
        await vhost.waitForDepth("jobs.unprocessed", 3);
        const { causes } = await peek(targetOf(vhost), "jobs.unprocessed");
        assert.deepEqual(causes.groups.map(({ cause }) => cause.code).sort(), [
          "below-limit",
          "no-count",
          "redelivery-limit",
        ]);
        assert.deepEqual(await depths(vhost), { "jobs.unprocessed": 3 });
      });

      it("reads a count header whose name starts with x-", async function () {
        const vhost = await chain(this, { countHeader: "x-tries", limit: 2 });
        for (const tries of [1, 2]) await send(vhost, { "x-tries": tries });
        assert.equal((await vhost.take("worker")).properties.headers["x-tries"], 1);
        assert.equal((await vhost.take("jobs.unprocessed")).properties.headers["x-tries"], 2);
        assert.deepEqual(await depths(vhost), {});
      });

      it("keeps a retry that the primary cannot route in the unroutable queue", async function () {
        const vhost = await chain(this);
        await send(vhost, { [COUNT]: 1 }, "job.unknown");
        assert.equal((await vhost.take("shop.unroutable")).fields.routingKey, "job.unknown");
        assert.deepEqual(await depths(vhost), {});
      });

      it("loses nothing when a consumer republishes every header that it received", async function () {
        const vhost = await chain(this);
        const deliveries = await consume(vhost, "worker", republish(CHAIN, DELAY));
        await vhost.publish("jobs", KEY, "message", { headers: { tenant: "north" } });

        const { headers } = (await vhost.take("jobs.unprocessed")).properties;
        assert.deepEqual([headers.tenant, headers[COUNT]], ["north", 5]);
        assert.deepEqual(
          deliveries.map(({ properties }) => properties.headers[COUNT]),
          [undefined, 1, 2, 3, 4],
        );
        assert.ok(Math.min(...gaps(deliveries)) >= DELAY, `The gaps were ${gaps(deliveries)} ms`);
        assert.equal("x-death" in deliveries.at(-1).properties.headers, !plugin);
        assert.deepEqual(await depths(vhost), {});
      });

      it("parks a message that comes back from the chain and expires in the work queue", async function () {
        const vhost = await chain(this, {}, { ttl: "100ms" });
        await send(vhost, { [COUNT]: 1 });
        assert.equal((await vhost.take("worker.parked")).properties.headers[COUNT], 1);
      });

      it("parks a message that comes back from the chain and is rejected", async function () {
        const vhost = await chain(this);
        await consume(vhost, "worker", reject);
        await send(vhost, { [COUNT]: 1 });
        assert.equal((await vhost.take("worker.parked")).fields.routingKey, KEY);
      });
    });
  }

  describe("whose limit was lowered past its window", () => {
    /** 100 messages that have failed 20 times, and a consumer that goes on failing them. */
    async function failing(uncounted) {
      const vhost = await jobs({ limit: 2, delays: ["50ms"], uncounted });
      const deliveries = await consume(vhost, "worker", republish(CHAIN, 50));
      const headers = { [COUNT]: 20, "x-delay": 50 };
      await Promise.all(
        numbers(100).map((number) => vhost.publish(CHAIN.delayedExchange, KEY, `${number}`, { headers })),
      );
      return { vhost, deliveries };
    }

    it("stops 100 of 100", async () => {
      const { vhost, deliveries } = await failing(false);
      await vhost.waitForDepth("jobs.unprocessed", 100);
      assert.deepEqual(
        (await drain(vhost, "jobs.unprocessed")).sort((a, b) => a - b),
        numbers(100),
      );
      assert.deepEqual([deliveries.length, await depths(vhost)], [0, {}]);
    });

    it("lets them all circle with uncounted, which has no gate", async () => {
      const { vhost, deliveries } = await failing(true);
      const fourthTime = () => deliveries.filter(({ properties }) => properties.headers[COUNT] === 23);
      await waitFor("each to come round again", () => fourthTime().length === 100);
      assert.equal(await vhost.depth("jobs.unprocessed"), 0);
    });
  });

  it("sends a message round again, and does not drop it, while the unprocessed queue is missing", async () => {
    const vhost = await jobs({ delays: ["50ms"] });
    await vhost.api("DELETE", "queues", ["jobs.unprocessed"]);
    await vhost.publish(CHAIN.delayedExchange, KEY, "again", { headers: { [COUNT]: 5 } });
    assert.equal((await vhost.take("worker")).content.toString(), "again");
  });

  it("sends a retry to every queue that the primary routes its key to", async () => {
    const bindings = [{ exchange: "jobs" }];
    const vhost = await deploy({
      exchanges: { jobs: { type: "fanout", redelivery: { delays: [`${DELAY}ms`] } } },
      queues: { worker: { bindings }, sibling: { bindings } },
    });
    await vhost.publish(CHAIN.delayedExchange, KEY, "retry", { headers: { [COUNT]: 1, "x-delay": DELAY } });
    for (const queue of ["worker", "sibling"]) assert.equal((await vhost.take(queue)).content.toString(), "retry");
  });

  describe("with several wait queues", () => {
    it("gives the longest wait to a delay that is not listed, and to none", async () => {
      const vhost = await jobs({ delays: ["10m", "1h", "30m"] });
      for (const headers of [{ "x-delay": 1234 }, { "x-delay": 7_200_000 }, { "x-delay": "soon" }, {}]) {
        await vhost.publish(CHAIN.delayedExchange, KEY, "unlisted", { headers });
      }
      await vhost.publish(CHAIN.delayedExchange, KEY, "listed", { headers: { "x-delay": 600_000 } });
      assert.deepEqual(await depths(vhost), { "jobs.delayed.1h": 4, "jobs.delayed.10m": 1 });
    });

    const send = (vhost, delay) =>
      vhost.publish(CHAIN.delayedExchange, KEY, `${delay}`, { headers: { "x-delay": delay, [COUNT]: 1 } });

    it("returns an unlisted delay after the longest wait", async () => {
      const vhost = await jobs({ delays: ["200ms", "1s"] });
      const deliveries = await consume(vhost, "worker", acknowledge);
      const start = Date.now();
      await send(vhost, 1);
      await waitFor("the message", () => deliveries.length === 1);
      assert.ok(deliveries[0].at - start >= 1000);
    });

    it("returns a short delay before an unlisted one that came first", async () => {
      const vhost = await jobs({ delays: ["200ms", "1h"] });
      for (const delay of [1, 200]) await send(vhost, delay);
      assert.equal((await vhost.take("worker")).content.toString(), "200");
      assert.deepEqual(await depths(vhost), { "jobs.delayed.1h": 1 });
    });
  });
});
