import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import amqp from "amqplib";
import { Management } from "../../client/management";
import { hasDockerEngine } from "../../dev/dev-stack";
import { findPulumi } from "../../dev/find-pulumi";
import { freePort, waitFor } from "../../dev/system";
import { DELAYED_PLUGIN_FILE, needDelayedPlugin, skip } from "../support/broker";
import { execute } from "../support/process";
import { Stack } from "../support/stack";

describe("Broker, on a Docker engine", () => {
  const passwords = [0, 1].map(() => randomBytes(8).toString("hex"));
  let stack: Stack,
    ports,
    container,
    printed = "";

  async function deploy(password, broker = {}, exchanges = {}) {
    const queues = { billing: { bindings: [{ exchange: "orders", key: "paid" }] } };
    stack.topologies(
      { shop: { protect: false, exchanges: { orders: { type: "topic" }, ...exchanges }, queues } },
      { "rabbitmq-topology:broker": { username: "admin", protect: false, ports, ...broker } },
    );
    await stack.succeed("config", "set", "--secret", "--path", "broker.password", password);
    printed += (await stack.succeed("up", "--yes", "--diff")).output;
    container = (await stack.outputs()).broker.containerName;
  }
  async function withChannel(password, use) {
    const connection = await amqp.connect(`amqp://admin:${password}@127.0.0.1:${ports.amqp}`);
    return use(await connection.createConfirmChannel()).finally(() => connection.close());
  }
  const inspect = async () => JSON.parse((await execute("docker", ["inspect", container])).stdout)[0];

  beforeEach(async function () {
    if (!hasDockerEngine()) skip(this, "no Docker engine is running");
    if (!(await findPulumi()).hasDockerProvider) skip(this, "this build of Pulumi has no Docker provider");
    if (stack !== undefined) return;
    stack = await Stack.create({ broker: null });
    ports = { amqp: await freePort(), management: await freePort(), prometheus: await freePort() };
    await deploy(passwords[0]);
  });

  it("goes from nothing to a working topology in one up, with Prometheus and shovel", async () => {
    await withChannel(passwords[0], async (channel) => {
      for (const key of ["paid", "typo"]) channel.publish("orders", key, Buffer.from(key), { persistent: true });
      await channel.waitForConfirms();
      for (const queue of ["billing", "shop.unroutable"])
        assert.equal((await channel.checkQueue(queue)).messageCount, 1);
    });
    const { endpoint, metricsUrl } = (await stack.outputs()).broker;
    assert.match(await (await fetch(metricsUrl)).text(), /rabbitmq_global_messages_unroutable_dropped_total/);
    assert.deepEqual(
      await new Management({ endpoint, username: "admin", password: passwords[0] }).get(["shovels"]),
      [],
    );
    await assert.rejects(new Management({ endpoint, username: "guest", password: "guest" }).get(["overview"]), {
      fault: "unauthorized",
    });
  });

  it("listens on loopback, and restarts by itself", async () => {
    const { HostConfig } = await inspect();
    assert.deepEqual(
      Object.values(HostConfig.PortBindings)
        .flat()
        .map(({ HostIp }) => HostIp),
      Array(3).fill("127.0.0.1"),
    );
    assert.equal(HostConfig.RestartPolicy.Name, "unless-stopped");
  });

  it("changes nothing the second time, or after a refresh", async () => {
    await stack.up("--expect-no-changes");
    await stack.up("--refresh", "--expect-no-changes");
  });

  it("keeps its messages when a new password replaces the container", async () => {
    const { Id } = await inspect();
    await deploy(passwords[1]);
    assert.notEqual((await inspect()).Id, Id);
    await withChannel(passwords[1], async (channel) =>
      assert.equal((await channel.get("billing")).content.toString(), "paid"),
    );
  });

  it("delays with the plugin, from a local file", async function () {
    needDelayedPlugin(this);
    const jobs = { type: "fanout", redelivery: { plugin: true } };
    await deploy(passwords[1], { delayedMessagePlugin: { enabled: true, file: DELAYED_PLUGIN_FILE } }, { jobs });
    await withChannel(passwords[1], async (channel) => {
      channel.publish("jobs.delayed", "", Buffer.from("late"), { headers: { "x-delay": 500, "redeliver-count": 5 } });
      assert.equal((await waitFor("the message", () => channel.get("jobs.unprocessed"))).content.toString(), "late");
    });
  });

  it("shows the password in no state, log, output or container setting", async () => {
    const files = readdirSync(join(stack.folder, ".pulumi"), { recursive: true, withFileTypes: true }).filter((entry) =>
      entry.isFile(),
    );
    const state = files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8"));
    const texts = [
      ...state,
      printed,
      JSON.stringify(await inspect()),
      (await execute("docker", ["logs", container])).output,
    ];
    assert.ok(state.some((text) => text.includes("ciphertext")));
    for (const password of passwords) assert.ok(!texts.some((text) => text.includes(password)));
  });

  it("is removed by destroy, with its volume", async () => {
    await stack.destroy();
    for (const kind of ["container", "volume"])
      assert.notEqual((await execute("docker", [kind, "inspect", container])).status, 0);
  });
});
