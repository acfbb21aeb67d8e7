import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { Vhost, waitFor, resendDeadLettersAfter } from "../support/broker";
import { depths } from "../support/consumer";
import { command, fill, rejectNext, samplingBroker } from "../support/operations";
import { Stack } from "../support/stack";
import { bind, exchange, policy, quorum, topology } from "../support/topologies";

describe("a queue that exists", () => {
  let broker, vhost: Vhost, stack: Stack;
  before(async () => {
    broker = await samplingBroker();
    await resendDeadLettersAfter(broker, 1000);
  });
  beforeEach(async () => {
    [vhost, stack] = await Promise.all([Vhost.create({ broker }), Stack.create({ broker })]);
    const theirs = policy(
      "theirs",
      "^jobs",
      { "consumer-timeout": 600_000, "max-length": 90_000, overflow: "reject-publish" },
      30,
    );
    await vhost.load(topology(exchange("in", "fanout"), quorum("jobs"), bind("in", "jobs"), theirs));
  });
  afterEach(() => vhost.remove());

  const declaring = (jobs, rest = {}) =>
    stack.topologies({ shop: { vhost: vhost.name, queues: { jobs: { existing: true, ...jobs } }, ...rest } });
  const applied = async () => (await vhost.api("GET", "queues", ["jobs"])).effective_policy_definition ?? {};

  it("gains retry with its backlog, changes it and loses it under traffic, and loses no message", async () => {
    const traffic = new Traffic({ brokers: [broker], vhost: vhost.name, exchange: "in" });
    await traffic.until("a backlog", () => traffic.confirmed > 100);
    await declaring({ retry: { delays: ["200ms", "300ms"] } }).up();
    await waitFor("our policy", async () => (await applied())["dead-letter-exchange"] === "jobs.retry");
    assert.deepEqual([(await applied())["consumer-timeout"], (await applied())["max-length"]], [600_000, 90_000]);
    traffic.failIn("jobs");
    await traffic.flow(100);
    await declaring({ retry: { delays: ["400ms"] }, deliveryLimit: 9 }).up("--refresh");
    await traffic.flow(100);
    await declaring({ parking: { enabled: true } }).up();
    await traffic.flow(100);

    const { confirmed, lost, unexpected, found } = await traffic.drain(["jobs.parked"]);
    assert.deepEqual({ lost, unexpected, found }, { lost: 0, unexpected: 0, found: { "jobs.parked": confirmed } });
  });

  it("gets its waiting retries back after its client declares it anew, and when its parking ends", async () => {
    const retry = { delays: ["100ms", "15s"] };
    await declaring({ retry }).up();
    await fill(vhost, "in", 20);
    await waitFor("our policy", async () => (await applied())["dead-letter-exchange"]);
    const channel = await vhost.channel();
    await channel.unbindQueue("jobs", "jobs.return.1", "");
    await rejectNext(vhost, "jobs", 20);
    await waitFor(
      "the retries to be held",
      async () => (await vhost.api("GET", "queues", ["jobs.wait.1.100ms"])).messages_dlx === 20,
    );
    await channel.deleteQueue("jobs");
    await channel.assertQueue("jobs", { arguments: { "x-queue-type": "quorum" } });
    assert.match((await command(vhost, ["status"])).stdout, /unbound: "jobs" has lost the bindings/);
    assert.match((await stack.up()).output, /the broker lacks the binding .* and 2 other objects, which up restores/);
    await vhost.waitForDepth("jobs", 20);

    // Five are parked, and the rest are waiting as parking ends.
    assert.match(await declaring({}).fail("preview"), /fallback-removed {2}queue "jobs"/);
    await rejectNext(vhost, "jobs", 20);
    await fill(vhost, "jobs.park", 5);
    await declaring({}, { accept: [{ rule: "fallback-removed", name: "jobs", reason: "On purpose." }] }).up();
    await waitFor("their policy", async () => (await vhost.api("GET", "queues", ["jobs"])).policy === "theirs");
    await vhost.waitForDepth("jobs", 20);
    assert.deepEqual(await depths(vhost), { jobs: 20, "jobs.parked": 5 });

    assert.equal((await command(vhost, ["replay", "jobs.parked"])).status, 0);
    await waitFor(
      "prune",
      async () => {
        await command(vhost, ["prune", "--yes", "--idle", "1s"]);
        return (await vhost.names("queues")).length === 1;
      },
      120_000,
    );
    assert.deepEqual(
      [await depths(vhost), await vhost.names("exchanges"), await vhost.names("policies")],
      [{ jobs: 25 }, ["in"], ["theirs"]],
    );
  });

  it("keeps its parking while it holds dead letters", async () => {
    await declaring({ parking: { enabled: true } }, { protect: false }).up();
    await waitFor("our policy", async () => (await applied())["dead-letter-exchange"]);
    const channel = await vhost.channel();
    await channel.unbindQueue("jobs.parked", "jobs.park", "");
    await fill(vhost, "in", 3);
    await rejectNext(vhost, "jobs", 3);
    assert.match(await declaring({}).fail("up", "--skip-preview", "--yes"), /Queue "jobs" may hold dead letters/);
    await channel.bindQueue("jobs.parked", "jobs.park", "");
    await vhost.waitForDepth("jobs.parked", 3);
  });
});
