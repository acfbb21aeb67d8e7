import assert from "node:assert/strict";
import { planTopology } from "../../model/plan";
import { peek } from "../../operations/peek";
import { replay } from "../../operations/replay";
import { status } from "../../operations/status";
import { brokerCan, needCapability, Vhost, waitFor } from "../support/broker";
import { consume, depths, gaps } from "../support/consumer";
import { completed, fill, numbers, samplingBroker, targetOf } from "../support/operations";
import { bind, exchange, queue, topology } from "../support/topologies";

describe("retry on a queue that exists", () => {
  let broker, vhost: Vhost;
  before(async () => (broker = await samplingBroker()));
  beforeEach(async () => (vhost = await Vhost.create({ broker })));
  afterEach(() => vhost.remove());

  const theirs = (table) => vhost.load(topology(exchange("in", "fanout"), queue("jobs", table), bind("in", "jobs")));
  const attach = (jobs, rest = {}) => vhost.load(planTopology("shop", { ...rest, queues: { jobs } }).definitions);
  const problems = async () => (await status(targetOf(vhost))).problems.map(({ kind, name }) => `${kind} ${name}`);
  const inForce = () =>
    waitFor("the policy", async () => (await vhost.api("GET", "queues", ["jobs"])).policy?.startsWith("jobs.parking"));

  for (const table of [{}, { "x-queue-type": "quorum" }]) {
    it(`tries a ${table["x-queue-type"] ?? "classic"} queue's backlog three times, parks it and replays it`, async () => {
      await theirs(table);
      await fill(vhost, "in", 200, () => "job.key");
      await attach({ existing: true, retry: { delays: ["100ms", "200ms"] } });
      await inForce();
      await (await vhost.channel()).assertQueue("jobs", { arguments: table });

      let isMended = false;
      const seen = await consume(vhost, "jobs", (channel, message) =>
        isMended ? channel.ack(message) : channel.reject(message, false),
      );
      await vhost.waitForDepth("jobs.parked", 200);
      const { causes } = await peek(targetOf(vhost), "jobs.parked");
      assert.deepEqual(
        causes.groups.map(({ exchange, key, cause, count }) => ({ exchange, key, cause, count })),
        [{ exchange: "in", key: "job.key", cause: { code: "rejected", queue: "jobs", times: 3 }, count: 200 }],
      );
      await waitFor("status", async () => (await problems()).join() === "held jobs.parked");

      isMended = true;
      assert.equal((await completed(replay(targetOf(vhost), "jobs.parked"))).moved, 200);
      await waitFor("the replayed messages", () => seen.length === 800);
      const times = (number) =>
        seen.filter(({ body, fields }) => Number(body) === number && fields.routingKey === "job.key").length;
      assert.deepEqual([new Set(numbers(200).map(times)), await depths(vhost)], [new Set([4]), {}]);
    });
  }

  it("lets a client declare a queue of ours with no more than its type", async () => {
    await attach({ parking: { by: "policy" }, ttl: "100ms" });
    await (await vhost.channel()).assertQueue("jobs", { arguments: { "x-queue-type": "quorum" } });
    await inForce();
    await vhost.publish("", "jobs");
    await vhost.waitForDepth("jobs.parked", 1);
  });

  it("has status name a queue whose client has declared it anew", async () => {
    await theirs({});
    await attach({ existing: true, parking: { enabled: true } });
    const channel = await vhost.channel();
    await channel.deleteQueue("jobs");
    await channel.assertQueue("jobs");
    assert.deepEqual(await problems(), ["unbound jobs"]);
  });

  it("has status name a requeue loop, and not a consumer that keeps up", async () => {
    await theirs((await brokerCan("quorumConsumerSettings")) ? { "x-queue-type": "quorum" } : {});
    let isLooping = false;
    const seen = await consume(vhost, "jobs", (channel, message) =>
      isLooping ? channel.nack(message) : channel.ack(message),
    );
    await fill(vhost, "in", 100);
    await waitFor("the messages", () => seen.length === 100);
    await waitFor("a clean status", async () => (await problems()).length === 0);
    isLooping = true;
    await vhost.publish("in", "");
    await waitFor("the loop to show", async () => (await problems()).join() === "requeue-loop jobs");
    isLooping = false;
    await waitFor("its end", async () => (await problems()).length === 0);
  });

  for (const [title, jobs] of Object.entries({ "an existing queue": { existing: true }, "a queue of ours": {} })) {
    it(`delays a requeued message in ${title}, and parks one that is rejected too often`, async function () {
      await needCapability(this, "quorumConsumerSettings");
      if (jobs.existing) await theirs({ "x-queue-type": "quorum" });
      await attach(
        { ...jobs, deliveryLimit: 3, retry: { requeue: { min: "200ms", max: "400ms" } } },
        { brokerVersion: "4.3" },
      );
      await waitFor("the policy", async () => (await vhost.api("GET", "queues", ["jobs"])).policy);
      const seen = await consume(vhost, "jobs", (channel, message) => channel.reject(message, true));
      await vhost.publish("", "jobs");
      await vhost.waitForDepth("jobs.parked", 1);
      assert.deepEqual(
        gaps(seen).map((gap, at) => gap >= [190, 390, 390][at]),
        [true, true, true],
      );
    });
  }

  it("counts what a queue delays as waiting", async function () {
    await needCapability(this, "quorumConsumerSettings");
    await attach({ retry: { requeue: { min: "1h" } } }, { brokerVersion: "4.3" });
    await waitFor("the policy", async () => (await vhost.api("GET", "queues", ["jobs"])).policy);
    await consume(vhost, "jobs", (channel, message) => channel.nack(message));
    await fill(vhost, "jobs.replay", 5);
    await waitFor("five to wait", async () => {
      const [{ ready, unacknowledged, waiting }] = (await status(targetOf(vhost))).vhosts[0].work;
      return ready + unacknowledged === 0 && waiting === 5;
    });
  });
});
