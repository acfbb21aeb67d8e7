// What stands beside a queue that `migrate` moves.

import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { readConnectionLimit } from "../../client/connections";
import { readTotal } from "../../client/statistics";
import { compareVersions } from "../../model/rabbitmq/capabilities";
import { migrate } from "../../operations/migrate";
import { brokerVersion, skip, Vhost, waitFor } from "../support/broker";
import { command, drain, fill, numbers, samplingBroker, targetOf } from "../support/operations";
import { bind, exchange, queue, topology } from "../support/topologies";

const PLUGINS = ["federation", "federation_management", "consistent_hash_exchange", "recent_history_exchange"].map(
  (name) => `rabbitmq_${name}`,
);
const PAUSED = { queues: ["jobs"], allClassic: true, pause: true };

describe("migrate, beside", () => {
  let broker, vhost: Vhost, other: Vhost, traffic: Traffic;
  before(async () => (broker = await samplingBroker({}, PLUGINS)));
  beforeEach(async () => {
    [vhost, other] = [await Vhost.create({ broker }), await Vhost.create({ broker })];
    await vhost.load(topology(exchange("in", "topic"), queue("jobs"), bind("in", "jobs", "job")));
  });
  afterEach(async () => {
    await traffic?.close();
    for (const one of [other, vhost]) await one.remove();
  });

  const typeOf = async (name = "jobs") => (await vhost.api("GET", "queues", [name])).type;
  const uri = ({ name }: Vhost) => `amqp:///${name}`;
  const run = (...args: string[]) => command(vhost, ["migrate", "--all-classic", "--pause", "--yes", ...args]);
  const set = (where: Vhost, component: string, name: string, value) =>
    broker.management.send("PUT", ["parameters", component, where.name, name], {}, { value });
  const flowInto = async (where: Vhost, exchange: string, key: string, perSecond = 200) => {
    traffic = new Traffic({ brokers: [broker], vhost: where.name, exchange, key, perSecond });
    await moreTraffic();
  };
  function moreTraffic() {
    const target = traffic.confirmed + 100;
    return traffic.until("more messages", () => traffic.confirmed >= target);
  }
  /** For traffic that entered by another vhost. */
  async function assertAllReach(where: Vhost, name: string) {
    await moreTraffic();
    await traffic.stopPublishing();
    const [channel, bodies] = [await where.channel(), new Set()];
    await channel.consume(name, (message) => bodies.add(message?.content.toString()), { noAck: true });
    await waitFor(`all ${traffic.confirmed} messages`, () => bodies.size >= traffic.confirmed).catch((error) =>
      assert.fail(`${error.message} ${bodies.size} came.`),
    );
  }
  async function assertRefused(reason: RegExp, ...args: string[]) {
    const before = await vhost.snapshot();
    const { status, output } = await run(...args);
    assert.match(output, reason);
    assert.notEqual(status, 0);
    assert.deepEqual(await vhost.snapshot(), before);
  }
  async function assertUndone(result, code: string) {
    assert.deepEqual([result.stopped?.code, result.undone, await typeOf()], [code, ["jobs"], "classic"]);
    assert.equal(await readConnectionLimit(broker.management, vhost.name), undefined);
  }

  describe("a temporary queue", () => {
    /** On a connection of its own. With no `onMessage` it takes one message, and keeps it. */
    async function subscribe(options, onMessage = undefined) {
      const channel = await new Vhost(broker, vhost.name).channel();
      await channel.assertQueue("listener", options);
      await channel.bindQueue("listener", "in", "event");
      await channel.prefetch(1);
      await channel.consume("listener", (message) => onMessage && (onMessage(message), channel.ack(message)));
      const isListed = async () => (await vhost.api("GET", "consumers")).some((one) => one.channel_details?.name);
      await waitFor("the consumer to be listed", isListed);
    }

    for (const [kind, options] of Object.entries({
      "auto-delete": { autoDelete: true },
      exclusive: { exclusive: true, durable: false },
      "soon to expire": { expires: 2000 },
      "under a short TTL": { messageTtl: 60_000, arguments: { "x-queue-type": "quorum" } },
    })) {
      it(`that is ${kind} and holds messages, is refused`, async () => {
        await subscribe(options);
        await fill(vhost, "in", 500, () => "event");
        await waitFor("the count", async () => (await readTotal(broker.management, vhost.name, "listener")) === 500);
        await assertRefused(/The pause would lose 500 messages in "listener".*--drop-temporary/, "jobs");
        assert.equal((await vhost.api("GET", "queues", ["listener"])).name, "listener");
      });
    }

    it("goes on when told to lose its messages", async () => {
      await subscribe({ autoDelete: true });
      await fill(vhost, "in", 5, () => "event");
      const { status, output } = await run("--drop-temporary");
      assert.match(output, /At risk: 5 messages in "listener"/);
      assert.deepEqual([status, await typeOf()], [0, "quorum"]);
    });

    it("lists an empty one, and counts it again before the pause", async () => {
      await subscribe({ autoDelete: true });
      assert.match((await run("--dry-run")).output, /temporary queues are empty.*"listener"/);
      const confirm = () => fill(vhost, "in", 50, () => "event").then(() => true);
      await assertUndone(await migrate(targetOf(vhost), { ...PAUSED, confirm }), "temporary-queues");
      assert.equal(await vhost.depth("listener"), 49);
    });

    it("lets its consumer take all that was confirmed before the pause", async () => {
      const bodies = new Set();
      await subscribe({ exclusive: true, durable: false }, ({ content }) => bodies.add(content.toString()));
      await flowInto(vhost, "in", "event");
      // Afterwards nobody listens, so the publisher must not come back.
      const onProgress = ({ step }) => step === "replaced" && (traffic.messages = 0);
      assert.deepEqual((await migrate(targetOf(vhost), { ...PAUSED, onProgress })).finished, ["jobs"]);
      assert.ok(bodies.size >= traffic.confirmed, `${bodies.size} of ${traffic.confirmed}`);
    });
  });

  describe("a shovel", () => {
    const feeding = (more = {}) => ({
      "src-uri": uri(other),
      "src-queue": "outbox",
      "dest-uri": uri(vhost),
      "dest-queue": "jobs",
      "reconnect-delay": 1,
      ...more,
    });
    beforeEach(() => other.load(topology(queue("outbox"))));

    it("that feeds the default exchange from inside the broker, loses nothing", async () => {
      await set(other, "shovel", "feed", feeding());
      await flowInto(other, "", "outbox");
      await waitFor("the shovel to start", async () => (await vhost.depth("jobs")) > 0);
      const { finished, pausedSeconds } = await migrate(targetOf(vhost), PAUSED);
      assert.deepEqual([finished, typeof pausedSeconds], [["jobs"], "number"]);
      await assertAllReach(new Vhost(broker, vhost.name), "jobs");
    });

    it("that drains the queue, goes on afterwards", async () => {
      const draining = { "src-uri": uri(vhost), "src-queue": "jobs", "dest-uri": uri(other), "dest-queue": "outbox" };
      await set(vhost, "shovel", "drain", feeding(draining));
      await flowInto(vhost, "in", "job");
      assert.deepEqual((await migrate(targetOf(vhost), PAUSED)).finished, ["jobs"]);
      await assertAllReach(other, "outbox");
    });

    it("that a closed connection would harm, is refused", async () => {
      for (const [more, reason] of [
        [{ "ack-mode": "no-ack" }, /shovel "feed", which would lose the messages that it has in flight/],
        [{ "reconnect-delay": 0 }, /shovel "feed", which would never connect again/],
        [{ "src-queue": undefined, "src-exchange": "amq.fanout" }, /shovel "feed", which would lose its own temporary/],
      ] as const) {
        await set(other, "shovel", "feed", feeding(more));
        await assertRefused(reason, "jobs");
      }
    });

    it("that is local, is refused; and one that the survey did not see stops the move", async function () {
      if (compareVersions(await brokerVersion(), "4.2") < 0) skip(this, "local shovels came with RabbitMQ 4.2");
      const local = feeding({ "src-protocol": "local", "dest-protocol": "local" });
      await flowInto(other, "", "outbox");
      const confirm = async () => {
        await set(other, "shovel", "feed", local);
        return waitFor("the shovel to start", async () => (await vhost.depth("jobs")) > 0);
      };
      await assertUndone(await migrate(targetOf(vhost), { ...PAUSED, confirm }), "arrived");
      await assertRefused(/the shovel "feed" reaches it by the protocol local/, "jobs");

      await set(other, "shovel", "feed", feeding());
      assert.equal((await run("jobs")).status, 0);
      await assertAllReach(new Vhost(broker, vhost.name), "jobs");
    });
  });

  describe("federation", () => {
    /** Messages go from "in" in the one to "jobs" in the other. */
    async function federate(upstream: Vhost, downstream: Vhost, more = {}) {
      await other.load(topology(exchange("in", "topic"), queue("jobs"), bind("in", "jobs", "job")));
      await set(downstream, "federation-upstream", "site", { uri: uri(upstream), "reconnect-delay": 1, ...more });
      const policy = { pattern: "^in$", "apply-to": "exchanges", definition: { "federation-upstream": "site" } };
      await downstream.api("PUT", "policies", ["federate"], policy);
      const isBuffer = ({ destination, routing_key }) => destination.startsWith("federation:") && routing_key === "job";
      await waitFor("the link", async () => (await upstream.api("GET", "bindings")).some(isBuffer));
    }

    it("leaves the upstream's queue for the link, which goes on", async () => {
      await federate(vhost, other);
      await flowInto(vhost, "in", "job");
      const { status, output } = await run();
      assert.match(output, /Leave "federation: in -> .*queue-type/);
      assert.deepEqual([status, await typeOf()], [0, "quorum"]);
      await assertAllReach(other, "jobs");
    });

    it("loses nothing that a link brings to the paused vhost", async () => {
      await federate(other, vhost);
      await flowInto(other, "in", "job");
      assert.deepEqual((await migrate(targetOf(vhost), PAUSED)).finished, ["jobs"]);
      await assertAllReach(new Vhost(broker, vhost.name), "jobs");
    });

    it("refuses a link that does not wait for confirms", async () => {
      await federate(other, vhost, { "ack-mode": "on-publish" });
      await assertRefused(/federation upstream "site", which would lose/, "jobs");
    });
  });

  it("an exchange that keeps something for each binding, leaves its queues", async () => {
    const ring = ["part.0", "part.1"].flatMap((name) => [queue(name), bind("ring", name, "10")]);
    const history = [exchange("news", "x-recent-history"), queue("reader"), bind("news", "reader")];
    await vhost.load(topology(exchange("ring", "x-consistent-hash"), ...ring, ...history));
    await vhost.publish("news", "");
    const shares = async () => {
      await fill(vhost, "ring", 100, String);
      return [await drain(vhost, "part.0"), await drain(vhost, "part.1")];
    };
    const before = await shares();
    const { status, output } = await run();
    assert.match(output, /Leave "part.0": .*consistent-hash ring[^]*Leave "reader": .*old messages/);
    assert.deepEqual([status, await typeOf(), await vhost.depth("reader")], [0, "quorum", 1]);
    assert.deepEqual(await shares(), before);
  });

  it("a binding that is too large to copy, leaves its queue", async () => {
    await (await vhost.channel()).bindQueue("jobs", "amq.headers", "", { tenant: "x".repeat(6000) });
    await assertRefused(/binding from "amq.headers" is too large/, "jobs");
  });

  it("a pause that reaches its limit, reopens the vhost and undoes the move", async () => {
    await fill(vhost, "in", 200, () => "job");
    await assertUndone(await migrate(targetOf(vhost), { ...PAUSED, maxPause: 500 }), "pause-limit");
    const found = await drain(new Vhost(broker, vhost.name), "jobs");
    assert.deepEqual(
      found.sort((a, b) => a - b),
      numbers(200),
    );
  });
});
