import assert from "node:assert/strict";
import { reject } from "../../bench/traffic";
import { planWorkQueue } from "../../model/plan";
import { privateBroker, waitFor, resendDeadLettersAfter } from "../support/broker";
import { consume, depths, gaps, useTopologies } from "../support/consumer";

const KEY = "order.paid";

function assertNeverEarly(deliveries, delays: number[]) {
  assert.equal(deliveries.length, delays.length + 1);
  gaps(deliveries).forEach((gap, index) => assert.ok(gap >= delays[index], `${gap} ms is under ${delays[index]} ms`));
}

/** The wait queues that a message has been through, first to last. */
function waitsOf(message) {
  const expiries = message.properties.headers["x-death"].filter(({ reason }) => reason === "expired");
  return expiries.map(({ queue }) => queue).reverse();
}

async function reasonParked(vhost) {
  return (await vhost.take("billing.parked")).properties.headers["x-last-death-reason"];
}

describe("a work queue on a broker", () => {
  const deploy = useTopologies();
  const billing = (settings, { exchanges = {}, queues = {}, broker = undefined } = {}) =>
    deploy(
      {
        exchanges: { orders: { type: "topic" }, ...exchanges },
        queues: { billing: { bindings: [{ exchange: "orders", key: KEY }], ...settings }, ...queues },
      },
      broker,
    );

  /** Publishes one message, rejects it every time, and waits until it is in `end` and nowhere else. */
  async function failUntil(vhost, end: string, body: string | Buffer = "message", options = {}) {
    const deliveries = await consume(vhost, "billing", reject);
    await vhost.publish("orders", KEY, body, options);
    await vhost.waitForDepth(end, 1);
    assert.deepEqual(await depths(vhost), { [end]: 1 });
    return deliveries;
  }

  describe("with retry", () => {
    it("delivers n+1 times for n delays, never early, and parks the message intact", async () => {
      const vhost = await billing({ retry: { delays: ["300ms", "900ms", "600ms"] } });
      const body = Buffer.from([0, 255, 128, 10]);
      const headers = { tenant: "north", attempt: 7, nested: { list: [1, "two"] }, "x-trace": "abc" };
      const properties = { contentType: "image/png", messageId: "m-1", correlationId: "c-1", replyTo: "answers" };
      const deliveries = await failUntil(vhost, "billing.parked", body, { ...properties, headers });

      assertNeverEarly(deliveries, [300, 900, 600]);
      for (const message of [...deliveries, await vhost.take("billing.parked")]) {
        assert.deepEqual(message.content, body);
        assert.equal(message.fields.routingKey, KEY);
        assert.deepEqual(message.properties, { ...message.properties, ...properties, deliveryMode: 2 });
        assert.deepEqual(message.properties.headers, { ...message.properties.headers, ...headers });
      }
    });

    it("grows a backoff by its factor, up to its cap", async () => {
      const vhost = await billing({ retry: { backoff: { first: "100ms", factor: 3, cap: "500ms", attempts: 5 } } });
      assertNeverEarly(await failUntil(vhost, "billing.parked"), [100, 300, 500, 500]);
      assert.deepEqual(waitsOf(await vhost.take("billing.parked")), [
        "billing.wait.1.100ms",
        "billing.wait.2.300ms",
        "billing.wait.3.500ms",
        "billing.wait.4.500ms",
      ]);
    });

    it("gives every attempt of the longest list allowed", async () => {
      const vhost = await billing({ retry: { delays: Array(20).fill("10ms") } });
      assertNeverEarly(await failUntil(vhost, "billing.parked"), Array(20).fill(10));
    });

    it("does not let a message's own expiration shorten a wait, or remove it once parked", async () => {
      const vhost = await billing({ retry: { delays: ["4s"] } });
      assertNeverEarly(await failUntil(vhost, "billing.parked", "message", { expiration: 3000 }), [4000]);
      assert.equal((await vhost.take("billing.parked")).properties.expiration, undefined);
    });

    it("shows no retry to a sibling queue", async () => {
      const bindings = [{ exchange: "x" }];
      const vhost = await deploy({
        exchanges: { x: { type: "fanout" } },
        queues: { a: { bindings }, b: { bindings, retry: { delays: ["100ms", "100ms"] } } },
      });
      const deliveries = await consume(vhost, "b", (channel, message, count) =>
        count === 1 ? reject(channel, message) : channel.ack(message),
      );
      await vhost.publish("x", KEY);
      await waitFor("the retry", () => deliveries.length === 2);
      assert.deepEqual(await depths(vhost), { a: 1 });
    });

    it("shows no retry to a queue that the CC header named", async () => {
      const audit = { bindings: [{ exchange: "orders", key: "audit" }] };
      const vhost = await billing({ retry: { delays: ["100ms"] } }, { queues: { audit } });
      const deliveries = await consume(vhost, "billing", reject);
      await vhost.publish("orders", KEY, "message", { CC: ["audit"] });
      await vhost.waitForDepth("billing.parked", 1);
      assert.equal(deliveries.length, 2);
      assert.deepEqual(await depths(vhost), { audit: 1, "billing.parked": 1 });
    });

    it("does not hold a short wait behind a long one", async () => {
      const vhost = await billing({ retry: { delays: ["200ms", "1h"] } });
      const deliveries = await consume(vhost, "billing", reject);
      await vhost.publish("orders", KEY, "early");
      await vhost.waitForDepth("billing.wait.2.1h", 1);
      await vhost.publish("orders", KEY, "late");
      await vhost.waitForDepth("billing.wait.2.1h", 2);
      assert.deepEqual(
        deliveries.map(({ body }) => body),
        ["early", "early", "late", "late"],
      );
    });

    for (const { title, exchange, key } of [
      { title: "replayed", exchange: "billing.replay", key: KEY },
      { title: "moved back by a shovel", exchange: "", key: "billing" },
    ]) {
      it(`gives a full set of attempts to a parked message that is ${title}`, async () => {
        const vhost = await billing({ retry: { delays: ["100ms", "200ms"] } });
        const deliveries = await failUntil(vhost, "billing.parked");
        const { content, properties } = await vhost.take("billing.parked");
        assert.equal(properties.headers["x-last-death-exchange"], "billing.return.2");

        await vhost.publish(exchange, key, content, properties);
        assert.equal((await vhost.take("billing.parked")).fields.routingKey, key);
        assertNeverEarly(deliveries.slice(3), [100, 200]);
        assert.deepEqual(await depths(vhost), {});
      });
    }

    it("gives a full set of attempts to a message that another queue parked", async () => {
      const second = { bindings: [{ exchange: "failed" }], retry: { delays: ["100ms", "100ms"] } };
      const vhost = await billing(
        { retry: { delays: ["100ms"] }, parking: { exchange: "failed" } },
        { exchanges: { failed: { type: "fanout" } }, queues: { second } },
      );
      const deliveries = await consume(vhost, "second", reject);
      await failUntil(vhost, "second.parked");
      assertNeverEarly(deliveries, [100, 100]);
    });

    it("parks a message at the delivery limit when the consumer dies on it every time", async () => {
      const vhost = await billing({ retry: { delays: ["1h"] } });
      await vhost.publish("orders", KEY);
      let deliveries = 0;
      await waitFor("the message to be parked", async () => {
        const channel = await vhost.channel();
        if (await channel.get("billing")) deliveries++;
        await channel.close();
        return (await vhost.depth("billing.parked")) === 1;
      });
      assert.equal(deliveries, 51);
      assert.equal(await reasonParked(vhost), "delivery_limit");
    });

    it("skips the waits for a consumer that rejects with requeue, and parks at the delivery limit", async () => {
      const vhost = await billing({ retry: { delays: ["1h"] } });
      const deliveries = await consume(vhost, "billing", (channel, message) => channel.reject(message, true));
      await vhost.publish("orders", KEY);
      assert.equal(await reasonParked(vhost), "delivery_limit");
      assert.equal(deliveries.length, 51);
    });

    it("parks an expired message without retrying it", async () => {
      const vhost = await billing({ ttl: "100ms", retry: { delays: ["1h"] } });
      await vhost.publish("orders", KEY);
      assert.equal(await reasonParked(vhost), "expired");
    });

    it("parks a message that expires after it has come back from a wait", async () => {
      const vhost = await billing({ ttl: "2s", retry: { delays: ["100ms", "1h"] } });
      const channel = await vhost.channel();
      await channel.consume("billing", (message) => channel.cancel("once").then(() => reject(channel, message)), {
        consumerTag: "once",
      });
      await vhost.publish("orders", KEY);
      const parked = await vhost.take("billing.parked");
      assert.deepEqual(waitsOf(parked), ["billing.wait.1.100ms", "billing"]);
    });

    it("refuses publishers while it is full, and keeps the retries that fall due meanwhile", async () => {
      const broker = await privateBroker();
      await resendDeadLettersAfter(broker, 1000);
      const vhost = await billing({ maxLength: 2, retry: { delays: ["100ms"] } }, { broker });
      const channel = await vhost.channel();
      await vhost.publish("orders", KEY, "retried");
      const failed = await waitFor("the first delivery", () => channel.get("billing"));

      // A quorum queue takes a few more than its limit before it refuses.
      const confirmed = ["retried"];
      await assert.rejects(async () => {
        while (confirmed.length < 100) {
          await vhost.publish("orders", KEY, `filler ${confirmed.length}`);
          confirmed.push(`filler ${confirmed.length}`);
        }
      }, /nacked/);
      reject(channel, failed);
      await waitFor("the wait queue to hold the retry", async () => {
        return (await vhost.api("GET", "queues", ["billing.wait.1.100ms"])).messages_dlx === 1;
      });

      const deliveries = await consume(vhost, "billing", (own, message) => own.ack(message));
      await waitFor("every message", () => deliveries.length >= confirmed.length);
      assert.deepEqual(deliveries.map(({ body }) => body).sort(), confirmed.sort());
    });
  });

  it("takes a client's declaration that copies its arguments output, and refuses one without", async () => {
    const settings = { ttl: "1h", singleActiveConsumer: true, retry: { delays: ["1s"] } };
    const vhost = await billing(settings);
    const channel = await vhost.channel();
    await channel.assertQueue("billing", { arguments: planWorkQueue("billing", settings).outputs.arguments });
    await assert.rejects(channel.assertQueue("billing", { arguments: { "x-queue-type": "quorum" } }), { code: 406 });
  });

  describe("parking", () => {
    for (const type of ["quorum", "classic"]) {
      it(`parks the first failure of a ${type} queue without retry`, async () => {
        const vhost = await billing({ type });
        assert.equal((await failUntil(vhost, "billing.parked")).length, 1);
        assert.equal((await vhost.take("billing.parked")).fields.routingKey, KEY);
      });
    }

    it("keeps messages that someone looks at 30 times", async () => {
      const vhost = await billing({});
      await failUntil(vhost, "billing.parked");
      await vhost.publish("orders", "mistyped");
      for (const queue of ["billing.parked", "shop.unroutable"]) {
        for (let looks = 0; looks < 30; looks++) {
          const channel = await vhost.channel();
          await waitFor(`look ${looks + 1} at ${queue}`, () => channel.get(queue));
          await channel.close();
        }
        await vhost.waitForDepth(queue, 1);
      }
    });

    const ownExchange = (key: string) => ({
      exchanges: { failed: { type: "direct" } },
      queues: { review: { bindings: [{ exchange: "failed", key }] } },
    });

    it("hands a message to parking.exchange after its retries, with its key", async () => {
      const vhost = await billing({ retry: { delays: ["100ms"] }, parking: { exchange: "failed" } }, ownExchange(KEY));
      assertNeverEarly(await failUntil(vhost, "review"), [100]);
    });

    it("hands the first failure to deadLetter, with the key given there", async () => {
      const vhost = await billing({ deadLetter: { exchange: "failed", key: "dead" } }, ownExchange("dead"));
      assert.equal((await failUntil(vhost, "review")).length, 1);
    });

    for (const setting of ["parking", "deadLetter"]) {
      it(`keeps what the exchange of ${setting} cannot route`, async () => {
        const vhost = await billing({ [setting]: { exchange: "failed" } }, ownExchange("another"));
        await failUntil(vhost, "shop.unroutable");
        assert.equal((await vhost.take("shop.unroutable")).fields.routingKey, KEY);
      });
    }
  });
});
