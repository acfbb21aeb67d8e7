import assert from "node:assert/strict";
import amqp from "amqplib";
import { readSettings } from "../../client/read";
import { Vhost } from "../support/broker";
import { cli } from "../support/process";
import { Stack } from "../support/stack";

describe("what a topology says beside its queues", () => {
  let vhost: Vhost, stack: Stack;
  const deploy = (args) => stack.topologies({ shop: { vhost: vhost.name, protect: false, ...args } }).up();
  const status = () => cli(["status", "--stack", "test"], { cwd: stack.folder, env: vhost.broker.env });
  beforeEach(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
  });
  afterEach(() => vhost.remove());

  it("sets the vhost's limits and default queue type, restores them, and removes a limit", async () => {
    const settings = async () =>
      Object.fromEntries(
        (await readSettings(vhost.broker.management, vhost.name)).map(({ name, value }) => [name, value]),
      );
    await vhost.api("PUT", "vhosts", [], { description: "Ours", tags: "a,b" });
    const first = { queues: { a: {} }, vhostSettings: { maxQueues: 2, maxConnections: 9, defaultQueueType: "quorum" } };
    assert.match((await deploy(first)).output, /vhost setting "max-queues" will be 2/);
    assert.deepEqual(await settings(), { "max-queues": 2, "max-connections": 9, "default-queue-type": "quorum" });
    const { description, tags } = await vhost.api("GET", "vhosts");
    assert.deepEqual([description, tags], ["Ours", ["a", "b"]]);
    await stack.succeed("preview", "--expect-no-changes");

    await vhost.api("PUT", "vhost-limits", ["max-connections"], { value: 3 });
    assert.match((await status()).stdout, /drift: object-changed.*"max-connections" differs: it is 3, not 9/);
    // The limit rises before the queue that needs it.
    const { output } = await deploy({ queues: { a: {}, b: {} }, vhostSettings: { maxQueues: 4 } });
    assert.match(output, /vhost setting "max-connections" will be deleted/);
    assert.deepEqual(await settings(), { "max-queues": 4, "default-queue-type": "quorum" });
  });

  it("gives users tags, topic permissions or no rights, and takes them away", async () => {
    async function mayPublish(user: string, key: string) {
      const connection = await amqp.connect(vhost.broker.amqpUrl(vhost.name).replace(/\/\/([^@]*@)?/, `//${user}:p@`));
      const channel = (await connection.on("error", () => undefined).createConfirmChannel()).on(
        "error",
        () => undefined,
      );
      const error = await new Promise((resolve) => channel.publish("events", key, Buffer.from(""), {}, resolve));
      await connection.close();
      return !error;
    }
    const sensor = { password: "p", publishesTo: ["events"] };
    const declared = (topics) => ({
      exchanges: { events: { type: "topic" } },
      applications: { sensor: { ...sensor, topics }, viewer: { password: "p", tags: ["monitoring"] } },
    });
    const tries = () => Promise.all(["order.paid", "sensor.up", "orders", ""].map((key) => mayPublish("sensor", key)));

    await deploy(declared({ events: { write: ["order.*", "{username}.up"] } }));
    assert.deepEqual([await tries(), await mayPublish("viewer", "order.paid")], [[true, true, false, false], false]);
    assert.ok((await vhost.broker.management.get(["users", "viewer"])).tags.includes("monitoring"));
    await stack.succeed("preview", "--expect-no-changes");
    await deploy(declared({ events: { read: ["*"] } }));
    assert.deepEqual(await tries(), [false, false, false, false]);
    await deploy(declared({}));
    assert.deepEqual(await tries(), [true, true, true, true]);
    await stack.destroy();
  });

  it("keeps failures in a declared dead-letter queue, however often they are read, and status reports them", async () => {
    await deploy({
      exchanges: { dlx: { type: "direct" } },
      queues: {
        charge: { deadLetter: { exchange: "dlx", key: "dead" } },
        inbox: { role: "dead-letter", bindings: [{ exchange: "dlx", key: "dead" }] },
      },
    });
    await vhost.publish("", "charge");
    const channel = await vhost.channel();
    channel.reject(await channel.get("charge"), false);
    for (let reads = 0; reads < 25; reads++) {
      await vhost.waitForDepth("inbox", 1);
      channel.reject(await channel.get("inbox"), true);
    }
    await vhost.waitForDepth("inbox", 1);
    assert.match((await status()).stdout, /inbox +dead-letter +1[^]*held: "inbox"/);
  });
});
