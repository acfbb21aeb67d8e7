import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import amqp from "amqplib";
import { Vhost, waitFor } from "../support/broker";
import { cli } from "../support/process";
import { Stack } from "../support/stack";

describe("applications", () => {
  const password = randomBytes(8).toString("hex");
  let vhost: Vhost, stack: Stack, printed: string;

  const applications = {
    shopfront: { publishesTo: ["orders.v1"] },
    biller: { consumesFrom: ["billing"] },
    worker: { consumesFrom: ["jobs (eu)"] },
    auditor: { consumesFrom: ["billing.parked"] },
    oncall: { operator: true },
  };
  async function deploy({ delays = ["100ms", "150ms"], users = applications, keys = ["paid"] } = {}) {
    const shop = {
      vhost: vhost.name,
      exchanges: {
        "orders.v1": { type: "direct" },
        "orders-v1": { type: "direct" },
        tasks: { type: "fanout", redelivery: { limit: 2, window: 2, delays: delays.slice(-1) } },
      },
      queues: {
        billing: { bindings: [{ exchange: "orders.v1", keys }], retry: { delays } },
        "jobs (eu)": { bindings: [{ exchange: "tasks" }] },
      },
    };
    stack.program(`
      const password = new pulumi.Config().requireSecret("password");
      const applications = Object.fromEntries(Object.entries(${JSON.stringify(users)}).map(([name, args]) => [name, { ...args, password }]));
      new ours.Topology("shop", { ...${JSON.stringify(shop)}, applications });`);
    return (await stack.up("--diff")).output;
  }

  async function as(user: string, use) {
    const connection = await amqp.connect(
      vhost.broker.amqpUrl(vhost.name).replace("guest:guest", `${user}:${password}`),
    );
    const open = async () => (await connection.createConfirmChannel()).on("error", () => undefined);
    return use(open).finally(() => connection.close());
  }
  /** The names on which the user may do `attempt`. Any failure but a refusal of access fails the test. */
  const allowed = (user: string, names: string[], attempt) =>
    as(user, async (open) => {
      const granted = [];
      for (const name of names) {
        const channel = await open();
        const closed = new Promise((resolve) => channel.once("error", resolve));
        await attempt(channel, name).then(
          () => granted.push(name),
          async () => assert.match((await closed).message, /ACCESS.REFUSED/),
        );
      }
      return granted;
    });
  const publish = (channel, exchange, key = "nowhere", headers = {}) =>
    new Promise((resolve, reject) =>
      channel.publish(exchange, key, Buffer.from("m"), { headers }, (error) =>
        error ? reject(error) : resolve(undefined),
      ),
    );

  before(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
    await stack.succeed("config", "set", "--secret", "password", password);
    printed = await deploy();
  });
  after(() => vhost.remove());

  it("can do their jobs, retries included", async () => {
    await as("shopfront", async (open) => publish(await open(), "orders.v1", "paid"));
    await as("biller", async (open) => {
      let deliveries = 0;
      const channel = await open();
      await channel.consume("billing", (message) => (deliveries++, channel.reject(message, false)));
      await vhost.take("billing.parked");
      assert.equal(deliveries, 3);
    });
    await as("worker", async (open) => publish(await open(), "tasks.delayed", "job", { "redeliver-count": 2 }));
    await vhost.take("tasks.unprocessed");
  });

  it("let the operator run every day-two command, and nobody else", async () => {
    const run = (user, ...args) =>
      cli([...args, "--vhost", vhost.name, "--json"], {
        env: { ...vhost.broker.env, RABBITMQ_USERNAME: user, RABBITMQ_PASSWORD: password },
      });
    async function succeed(...args) {
      const { status, stdout, output } = await run("oncall", ...args);
      assert.ok(status === 0 || (status === 1 && args[0] === "status"), output);
      return JSON.parse(stdout);
    }
    const channel = await vhost.channel();
    await channel.consume("billing", (message) => channel.reject(message, false));
    await vhost.publish("orders.v1", "paid");
    await vhost.publish("tasks.delayed", "job", "m", { headers: { "redeliver-count": 2 } });
    for (const queue of ["billing.parked", "tasks.unprocessed"]) await vhost.waitForDepth(queue, 1);
    await channel.close();
    for (const key of ["payed", "junk"]) await vhost.publish("orders.v1", key);
    await deploy({ delays: ["120ms"], keys: ["paid", "payed"] });

    assert.equal((await run("biller", "peek", "billing.parked")).status, 2);
    await succeed("status");
    await succeed("peek", "billing.parked");
    await succeed("discard", "shop.unroutable", "--key", "junk", "--yes");
    for (const queue of ["shop.unroutable", "billing.parked", "tasks.unprocessed"])
      assert.equal((await succeed("replay", queue)).moved, 1, queue);
    await vhost.waitForDepth("billing", 2);
    await vhost.waitForDepth("jobs (eu)", 1);

    const retired = ["billing.wait.1.100ms", "billing.wait.2.150ms", "tasks.delayed.150ms", "billing.return.2"];
    await waitFor("prune to remove what is retired", async () => {
      await run("oncall", "prune", "--yes");
      return ![...(await vhost.names("queues")), ...(await vhost.names("exchanges"))].some((name) =>
        retired.includes(name),
      );
    });
  });

  it("can publish to, read from and declare nothing else", async () => {
    const [queues, exchanges] = [await vhost.names("queues"), ["", "amq.direct", ...(await vhost.names("exchanges"))]];
    for (const [user, writes, reads] of [
      ["shopfront", ["orders.v1"], []],
      ["biller", [], ["billing"]],
      ["worker", ["tasks.delayed"], ["jobs (eu)"]],
      ["auditor", [], ["billing.parked"]],
    ]) {
      assert.deepEqual(await allowed(user, exchanges, publish), writes, user);
      assert.deepEqual(await allowed(user, queues, (channel, queue) => channel.get(queue)), reads, user);
      assert.deepEqual(await allowed(user, ["", "new"], (channel, queue) => channel.assertQueue(queue)), [], user);
      assert.deepEqual(await allowed(user, queues, (channel, queue) => channel.deleteQueue(queue)), [], user);
    }
    assert.deepEqual(await allowed("oncall", [""], publish), []);
    assert.deepEqual(
      await allowed("oncall", ["billing", "billing.parked"], (channel, queue) => channel.deleteQueue(queue)),
      [],
    );
  });

  it("keep their passwords out of the state and the output", async () => {
    const resources = await stack.resources();
    assert.ok(resources.some(({ type, inputs }) => type.endsWith(":User") && inputs.password.ciphertext));
    assert.ok(!(JSON.stringify(resources) + printed).includes(password));
  });

  it("lose their user when they are removed, with protection on", async () => {
    await deploy({ delays: ["120ms"], users: { biller: applications.biller } });
    await assert.rejects(
      as("shopfront", async () => undefined),
      /ACCESS.REFUSED/,
    );
  });
});
