// A stack with a Broker, on a Docker engine.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import amqp from "amqplib";
import { Management } from "../../client/management";
import { hasDockerEngine } from "../../dev/dev-stack";
import { freePort } from "../../dev/system";
import { skip } from "./broker";
import { execute } from "./process";
import { Stack } from "./stack";

export const docker = (...args) => execute("docker", args);
export const newPassword = () => randomBytes(8).toString("hex");

export function needDocker(context) {
  if (!hasDockerEngine()) skip(context, "no Docker engine is running; npm test starts one where it can");
}

/** Listens there during `work`, unless something else does already. */
export async function withPortTaken(port: number, work: () => Promise<unknown>) {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(port, "127.0.0.1"), "listening").catch(() => undefined);
  await work().finally(() => server.close());
}

class DockerBroker {
  stack: Stack;
  ports;
  login;

  /** Each test's stack has this name, and so its container and volume have one name too. */
  constructor(readonly stackName: string) {}

  get container() {
    return `rabbitmq-topology-${this.stackName}-broker`;
  }

  async inspect() {
    return JSON.parse((await docker("container", "inspect", this.container)).stdout)[0];
  }

  management(as = this.login) {
    return new Management({ endpoint: `http://127.0.0.1:${this.ports.management}`, ...as });
  }

  async version() {
    return (await this.management().get(["overview"])).rabbitmq_version;
  }

  async declare({ password = undefined, ...broker } = {}, exchanges = {}, more = {}) {
    const queues = { billing: { bindings: [{ exchange: "orders", key: "paid" }] } };
    this.stack.topologies(
      { shop: { protect: false, exchanges: { orders: { type: "topic" }, ...exchanges }, queues, ...more } },
      { "rabbitmq-topology:broker": { protect: false, ports: this.ports, ...broker } },
    );
    if (password) await this.stack.succeed("config", "set", "--secret", "--path", "broker.password", password);
    this.login = { username: broker.username ?? "guest", password: password ?? "guest" };
  }

  async deploy(broker = {}, exchanges = {}) {
    await this.declare(broker, exchanges);
    return (await this.stack.succeed("up", "--yes", "--diff")).output;
  }

  async assertRefused(broker, message: RegExp, exchanges = {}) {
    const { Id } = await this.inspect();
    await this.declare(broker, exchanges);
    for (const command of [["preview"], ["up", "--yes", "--skip-preview"]]) {
      const output = await this.stack.fail(...command);
      assert.match(output, message);
      assert.doesNotMatch(output, /^\s+at |error serializing/m);
    }
    assert.equal((await this.inspect()).Id, Id);
  }

  async withChannel(use, as = this.login) {
    const connection = await amqp.connect({ hostname: "127.0.0.1", port: this.ports.amqp, ...as });
    return use(await connection.createConfirmChannel()).finally(() => connection.close());
  }

  publish(...keys) {
    return this.withChannel((channel) => {
      for (const key of keys) channel.publish("orders", key, Buffer.from(key), { persistent: true });
      return channel.waitForConfirms();
    });
  }

  depth(queue) {
    return this.withChannel(async (channel) => (await channel.checkQueue(queue)).messageCount);
  }
}

export function useDockerBroker(stackName: string) {
  const broker = new DockerBroker(stackName);
  beforeEach(async function () {
    broker.stack = undefined;
    needDocker(this);
    broker.stack = await Stack.create({ broker: null, name: stackName });
    broker.ports = { amqp: await freePort(), management: await freePort(), prometheus: await freePort() };
  });
  afterEach(async () => {
    if (broker.stack) for (const kind of ["container", "volume"]) await docker(kind, "rm", "--force", broker.container);
  });
  return broker;
}
