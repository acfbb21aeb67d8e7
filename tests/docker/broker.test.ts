import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import amqp from "amqplib";
import { Management } from "../../client/management";
import { canUseUsualSocket, contextHost } from "../../components/internal/docker-context";
import { hasDockerEngine } from "../../dev/dev-stack";
import { freePort, waitFor } from "../../dev/system";
import { DELAYED_PLUGIN_FILE, needDelayedPluginFile, scratchFolder, skip } from "../support/broker";
import { cli, execute } from "../support/process";
import { Stack } from "../support/stack";

describe("Broker, on a Docker engine", () => {
  const OLDER = "rabbitmq:4.2.8-management";
  const newPassword = () => randomBytes(8).toString("hex");
  let stack: Stack, ports, login;

  // Each test's stack has the same name, and so its container and volume do.
  const container = "rabbitmq-topology-test-broker";
  const docker = (...args) => execute("docker", args);
  const inspect = async () => JSON.parse((await docker("container", "inspect", container)).stdout)[0];
  const management = (as = login) => new Management({ endpoint: `http://127.0.0.1:${ports.management}`, ...as });
  const version = async () => (await management().get(["overview"])).rabbitmq_version;

  async function declare({ password = undefined, ...broker } = {}, exchanges = {}) {
    const queues = { billing: { bindings: [{ exchange: "orders", key: "paid" }] } };
    stack.topologies(
      { shop: { protect: false, exchanges: { orders: { type: "topic" }, ...exchanges }, queues } },
      { "rabbitmq-topology:broker": { protect: false, ports, ...broker } },
    );
    if (password) await stack.succeed("config", "set", "--secret", "--path", "broker.password", password);
    login = { username: broker.username ?? "guest", password: password ?? "guest" };
  }
  async function deploy(broker = {}, exchanges = {}) {
    await declare(broker, exchanges);
    return (await stack.succeed("up", "--yes", "--diff")).output;
  }
  async function assertRefused(broker, message: RegExp, exchanges = {}) {
    const { Id } = await inspect();
    await declare(broker, exchanges);
    for (const command of [["preview"], ["up", "--yes", "--skip-preview"]]) {
      const output = await stack.fail(...command);
      assert.match(output, message);
      assert.doesNotMatch(output, /^\s+at |error serializing/m);
    }
    assert.equal((await inspect()).Id, Id);
  }
  async function withChannel(use, as = login) {
    const connection = await amqp.connect({ hostname: "127.0.0.1", port: ports.amqp, ...as });
    return use(await connection.createConfirmChannel()).finally(() => connection.close());
  }
  const publish = (...keys) =>
    withChannel((channel) => {
      for (const key of keys) channel.publish("orders", key, Buffer.from(key), { persistent: true });
      return channel.waitForConfirms();
    });
  const depth = (queue) => withChannel(async (channel) => (await channel.checkQueue(queue)).messageCount);

  beforeEach(async function () {
    stack = undefined;
    if (!hasDockerEngine()) skip(this, "no Docker engine is running");
    stack = await Stack.create({ broker: null });
    ports = { amqp: await freePort(), management: await freePort(), prometheus: await freePort() };
  });

  afterEach(async () => {
    if (stack) for (const kind of ["container", "volume"]) await docker(kind, "rm", "--force", container);
  });

  it("goes from nothing to a working topology in one up, shows its password nowhere, and is destroyed", async () => {
    const password = newPassword();
    const printed = await deploy({ username: "admin", password });
    await publish("paid", "typo");
    assert.deepEqual([await depth("billing"), await depth("shop.unroutable")], [1, 1]);
    assert.match(await version(), /^4\.3\./);
    const { metricsUrl } = (await stack.outputs()).broker;
    assert.match(await (await fetch(metricsUrl)).text(), /rabbitmq_global_messages_unroutable_dropped_total/);
    assert.deepEqual(await management().get(["shovels"]), []);

    const { HostConfig } = await inspect();
    const addresses = Object.values(HostConfig.PortBindings).flatMap((bound) => bound.map(({ HostIp }) => HostIp));
    assert.deepEqual(addresses, Array(3).fill("127.0.0.1"));
    assert.equal(HostConfig.RestartPolicy.Name, "unless-stopped");

    await stack.up("--expect-no-changes");
    await stack.up("--refresh", "--expect-no-changes");

    const state = readdirSync(join(stack.folder, ".pulumi"), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((file) => readFileSync(join(file.parentPath, file.name), "utf8"));
    assert.ok(state.some((text) => text.includes("ciphertext")));
    const texts = [...state, printed, JSON.stringify(await inspect()), (await docker("logs", container)).output];
    assert.ok(!texts.some((text) => text.includes(password)));

    await stack.destroy();
    for (const kind of ["container", "volume"]) assert.notEqual((await docker(kind, "inspect", container)).status, 0);
  });

  it("shuts guest out once it has another administrator, and keeps its messages and its vhost's settings", async () => {
    await deploy();
    const guest = login;
    await publish("paid");
    const vhost = { description: "The shop", tags: ["eu"], default_queue_type: "quorum" };
    await management().send("PUT", ["vhosts", "/"], {}, vhost);

    await deploy({ username: "admin", password: newPassword() });
    await docker("restart", container);
    await waitFor("the restart", async () => (await inspect()).State.Health.Status === "healthy", 180_000);
    await assert.rejects(management(guest).get(["overview"]), { fault: "unauthorized" });
    await assert.rejects(withChannel(assert.fail, guest), /ACCESS.REFUSED/);
    assert.equal(await depth("billing"), 1);
    assert.deepEqual((await management().get(["vhosts", "/"])).metadata, vhost);
  });

  it("upgrades 4.2 to the default with its messages, and refuses the way back", async () => {
    await deploy({ image: OLDER });
    await publish("paid");
    await deploy();
    assert.match(await version(), /^4\.3\./);
    assert.equal(await depth("billing"), 1);

    await assertRefused({ image: OLDER }, /image: "rabbitmq:4.2.8-management" is too old: RabbitMQ 4\.3\./);
    await deploy();
    // A container that does not start leaves the state with none, and the data is still 4.3's.
    await docker("rm", "--force", container);
    await stack.succeed("refresh", "--yes", "--target", "**container");
    await declare({ image: OLDER });
    assert.match(await stack.fail("preview"), /is too old/);
  });

  it("finds its engine by the Docker context, and stays with that engine", async function () {
    if (canUseUsualSocket()) skip(this, "this machine has /var/run/docker.sock, which comes before any context");
    const socket = contextHost()?.slice("unix://".length);
    if (!socket) skip(this, "the Docker engine has no local socket");
    const env = { DOCKER_CONFIG: scratchFolder(), DOCKER_HOST: "", DOCKER_CONTEXT: "" };
    Object.assign(stack.env, env);
    async function useContext(name) {
      const link = join(env.DOCKER_CONFIG, `${name}.sock`);
      symlinkSync(socket, link);
      for (const args of [
        ["create", name, "--docker", `host=unix://${link}`],
        ["use", name],
      ])
        assert.equal((await execute("docker", ["context", ...args], { env })).status, 0);
      return `unix://${link}`;
    }

    const host = await useContext("first");
    await deploy();
    const { Id } = await inspect();
    await useContext("second");
    await assertRefused({}, /has its data in the Docker engine at \S+first.sock/);
    await stack.succeed("config", "set", "docker:host", host);
    await stack.up();
    assert.equal((await inspect()).Id, Id);
  });

  it("delays with the plugin, and gives it up only once no exchange needs it", async function () {
    needDelayedPluginFile(this);
    const delayedMessagePlugin = { enabled: true, file: DELAYED_PLUGIN_FILE };
    await deploy({ delayedMessagePlugin }, { jobs: { type: "fanout", redelivery: { plugin: true } } });
    await withChannel(async (channel) => {
      channel.publish("jobs.delayed", "", Buffer.from("late"), { headers: { "x-delay": 500, "redeliver-count": 5 } });
      const { content } = await waitFor("the message", () => channel.get("jobs.unprocessed", { noAck: true }));
      assert.equal(content.toString(), "late");
    });

    await assertRefused({}, /wait in "jobs.delayed" in vhost "\/" would be lost[^]+First remove the plugin with image/);
    await deploy({ delayedMessagePlugin });
    // The delayed exchange is only retired so far.
    await assertRefused({ image: OLDER }, /wait in "jobs.delayed" in vhost "\/" would be lost/);
    const { endpoint, username, password } = management().access;
    const env = { RABBITMQ_ENDPOINT: endpoint, RABBITMQ_USERNAME: username, RABBITMQ_PASSWORD: password };
    const isPruned = async () => {
      const args = ["prune", "--vhost", "/", "--amqp", `amqp://127.0.0.1:${ports.amqp}`, "--idle", "1s", "--yes"];
      const { status, output } = await cli(args, { env });
      assert.equal(status, 0, output);
      return (await management().get(["exchanges", "/"])).every(({ name }) => name !== "jobs.delayed");
    };
    await waitFor("prune to delete the delayed exchange", isPruned, 180_000);
    await deploy({ image: OLDER });
    await deploy();
    assert.match(await version(), /^4\.3\./);
    await assertRefused({ delayedMessagePlugin }, /The plugin needs RabbitMQ 4\.2, but RabbitMQ 4\.3\./);
  });
});
