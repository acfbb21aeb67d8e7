// docs/moving.md, step by step, under numbered traffic.

import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { Vhost, waitFor, resendDeadLettersAfter } from "../support/broker";
import { command, report, samplingBroker } from "../support/operations";
import { Stack } from "../support/stack";
import { bind, queue, topology } from "../support/topologies";

describe("moving a queue", () => {
  let broker, vhost: Vhost, stack: Stack, traffic: Traffic;
  before(async () => {
    broker = await samplingBroker();
    await resendDeadLettersAfter(broker, 2000);
  });
  beforeEach(async () => {
    [vhost, stack] = await Promise.all([Vhost.create({ broker }), Stack.create({ broker })]);
    traffic = new Traffic({ brokers: [broker], vhost: vhost.name, perSecond: 30 });
  });
  afterEach(() => traffic.close().then(() => vhost.remove()));

  const retry = { delays: ["200ms"] };
  const declaring = (queues) => stack.topologies({ shop: { vhost: vhost.name, queues } });
  const migrate = (...args) => report(vhost, ["migrate", ...args, "--stack", stack.file, "--yes"]);
  const theirs = () => vhost.load(topology(queue("jobs"), bind("amq.fanout", "jobs")));

  async function publishSome() {
    traffic.routes = [
      { exchange: "amq.fanout", key: "k" },
      { exchange: "", key: "jobs" },
    ];
    const enough = traffic.confirmed + 40;
    await traffic.until("more messages", () => traffic.confirmed > enough);
  }
  async function assertAllEndIn(...ends: string[]) {
    const { lost, unexpected } = await traffic.drain(ends);
    assert.deepEqual({ lost, unexpected }, { lost: 0, unexpected: 0 });
  }

  it("changes the type of someone else's, makes it ours, and changes an argument, each with a green up after it", async () => {
    await theirs();
    await publishSome();
    for (const jobs of [{ existing: true, type: "quorum", retry }, { retry }, { retry, deliveryLimit: 9 }]) {
      assert.match(await declaring({ jobs }).fail("preview"), /rabbitmq-topology migrate jobs --stack/);
      assert.deepEqual((await migrate("jobs", "--pause")).finished, ["jobs"]);
      assert.doesNotMatch((await stack.up()).output, /rabbitmq:index:\w+ .* replaced/);
      if (jobs.existing) traffic.failIn("jobs");
      await traffic.flow(20);
    }
    await stack.up("--expect-no-changes");
    await stack.up("--refresh");
    assert.equal((await vhost.api("GET", "queues", ["jobs"])).arguments["x-delivery-limit"], 9);
    await assertAllEndIn("jobs.parked");
  });

  for (const whose of ["someone else's", "our own"]) {
    it(`renames ${whose}, forwards what comes under the old name, and prunes it`, async () => {
      if (whose === "our own") await declaring({ jobs: { retry } }).up();
      await (whose === "our own" ? vhost.load(topology(bind("amq.fanout", "jobs"))) : theirs());
      await publishSome();
      assert.match(
        (await declaring({ tasks: { replaces: "jobs", retry } }).up()).output,
        /"jobs" will forward to "tasks"/,
      );
      assert.match((await command(vhost, ["status"])).stdout, /undrained: "jobs"/);
      await migrate("tasks");
      await publishSome();
      await vhost.waitForDepth("jobs", 0);
      await waitFor("what still arrives", async () => {
        const { stdout } = await command(vhost, ["status", "--json"]);
        return JSON.parse(stdout).vhosts[0].renamed[0].arrived > 0;
      });
      await stack.up();
      await assertAllEndIn("tasks");

      await waitFor(
        "prune",
        async () => {
          await command(vhost, ["prune", "--yes", "--idle", "1s"]);
          return !(await vhost.names("queues")).includes("jobs");
        },
        120_000,
      );
      await stack.up();
      const left = await Promise.all(["queues", "exchanges", "policies"].map((kind) => vhost.names(kind)));
      assert.deepEqual(
        left.flat().filter((name) => name.startsWith("jobs")),
        [],
      );
      await vhost.publish("amq.fanout", "k");
      await vhost.take("tasks");
    });
  }
});
