import assert from "node:assert/strict";
import { sharedBroker, Vhost, waitFor } from "../support/broker";
import { Stack } from "../support/stack";

/** A script that publishes one confirmed message to a queue. */
const publishing = (vhost: Vhost, queue: string) => `
  require(${JSON.stringify(require.resolve("amqplib"))}).connect("${vhost.broker.amqpUrl(vhost.name)}").then(async (connection) => {
    const channel = await connection.createConfirmChannel();
    channel.sendToQueue("${queue}", Buffer.from("late"), {}, () => connection.close());
  });`;

describe("a component among a program's other resources", () => {
  let vhost: Vhost, stack: Stack;

  const program = ({ name = "billing", exchange = "orders" } = {}) => `
    const vhost = "${vhost.name}";
    const shop = new ours.Topology("shop", { vhost, createVhost: true, exchanges: { orders: { type: "topic" } } });
    const bindings = ["a", "b", "c", "d"].map((key) => ({ exchange: "orders", key }));
    const billing = new ours.WorkQueue("${name}", { name: "billing", vhost, bindings, retry: { delays: ["1s", "2s", "3s", "4s"] } });
    new rabbitmq.Exchange("waits", { name: "waits", vhost, settings: { type: "fanout" } }, { dependsOn: [billing] });
    module.exports = async () => {
      const id = shop.resources.exchanges.orders.id;
      await new Promise((resolve) => shop.urn.apply(resolve));
      const audit = new ours.WorkQueue("${name}-audit", { name: "audit", vhost, bindings: [{ exchange: "${exchange}", key: "#" }] }, { dependsOn: [shop] });
      return { id, early: audit.resources.queues.audit.id };
    };`;

  before(async () => {
    vhost = new Vhost(await sharedBroker(), "dependencies");
    stack = await Stack.create();
    await stack.program(program()).succeed("up", "--yes");
  });
  after(() => vhost.remove());

  it("is waited for with all of its children", async () => {
    const resources = await stack.resources();
    const children = resources.filter(({ parent, custom }) => custom && parent?.endsWith("::billing"));
    const { dependencies } = resources.find(({ urn }) => urn.endsWith("::waits"));
    assert.equal(children.length, 7);
    assert.deepEqual(
      children.map(({ urn }) => urn).filter((urn) => !dependencies.includes(urn)),
      [],
    );
  });

  it("gives its resources to a program that asks for them before the check", async () => {
    assert.deepEqual(await stack.outputs(), { id: "orders@dependencies", early: "audit@dependencies" });
  });

  it("keeps its queues when it is renamed, whether or not its resources were asked for", async () => {
    await vhost.publish("orders", "a", "kept");
    const before = await vhost.routes();
    await stack.program(program({ name: "invoices" })).up();
    assert.deepEqual(await vhost.routes(), before);
    for (const queue of ["billing", "audit"]) assert.equal((await vhost.take(queue)).content.toString(), "kept");
  });

  it("deletes nothing when it is refused after the others have passed", async () => {
    const urns = async () => (await stack.resources()).map(({ urn }) => urn).sort();
    const before = await urns();
    stack.program(program({ name: "invoices", exchange: "odrers" }));
    assert.match(await stack.fail("up", "--skip-preview", "--yes"), /odrers/);
    assert.deepEqual(await urns(), before);
    await vhost.publish("orders", "a", "still");
    assert.equal((await vhost.take("audit")).content.toString(), "still");
  });
});

describe("a component that takes its vhost from another", () => {
  let vhost: Vhost, stack: Stack;

  const program = ({ shop = "shop", mail = "mail", key = "paid", queue = true, more = "" } = {}) => `
    const made = new rabbitmq.VHost("made", { name: "${vhost.name}" });
    const shop = new ours.Topology("${shop}", {
      vhost: made.name,
      unroutable: { name: "unroutable" },
      exchanges: { orders: { type: "topic" } },
      queues: { billing: { bindings: [{ exchange: "orders", key: "${key}" }${more}] } },
    });
    const bindings = [{ exchange: "orders", key: "mail" }];
    if (${queue}) new ours.WorkQueue("${mail}", { name: "mail", vhost: shop.vhost, bindings }, { dependsOn: [shop] });
    new ours.Topology("follower", { vhost: shop.vhost, createVhost: true, exchanges: { later: { type: "topic" } } });`;

  before(async () => {
    vhost = new Vhost(await sharedBroker(), "taken-from-another");
    stack = await Stack.create();
    await stack.program(program()).succeed("up", "--yes");
  });
  after(() => vhost.remove());

  it("is refused with the messages that the broker has yet to count", async () => {
    await waitFor("the statistics", async () => (await vhost.api("GET", "queues", ["mail"])).messages === 0);
    // The program itself publishes, a moment before its check reads the figures.
    stack.program(
      `const { execFileSync } = require("node:child_process");
       execFileSync(process.execPath, ["-e", ${JSON.stringify(publishing(vhost, "mail"))}]);
       ${program({ queue: false })}`,
    );
    assert.match(await stack.fail("preview"), /removal-protected {2}queue "mail"\s+.*"mail" holds 1 message\./);
  });

  it("is renamed in one run, and so is the other", async () => {
    await vhost.publish("orders", "paid", "kept");
    for (const names of [{ mail: "email" }, { shop: "store", mail: "email" }, {}]) {
      const before = await vhost.routes();
      await stack.program(program(names)).up();
      assert.deepEqual(await vhost.routes(), before);
    }
    assert.deepEqual([await vhost.depth("billing"), await vhost.depth("mail")], [1, 1]);
  });

  it("is not waited for by the other, which binds to its exchange", async () => {
    await stack.program(program({ more: ', { exchange: "later", key: "late", existing: true }' })).up();
    await vhost.publish("later", "late");
    assert.equal(await vhost.depth("billing"), 2);
    await stack.program(program()).up();
  });

  it("is refused cleanly when --target names a new binding without its plumbing", async () => {
    const binding = (await stack.resources()).find(({ urn }) => urn.endsWith("[paid]")).urn;
    const targets = ["paid", "settled"].flatMap((key) => ["--target", binding.replace("[paid]", `[${key}]`)]);
    const before = await vhost.snapshot();
    const output = await stack.program(program({ key: "settled" })).fail("up", "--skip-preview", "--yes", ...targets);
    assert.deepEqual(await vhost.snapshot(), before);
    await stack.up("--target", /--target "(.*)"/.exec(output)[1]);
    const held = await vhost.depth("billing");
    await vhost.publish("orders", "settled");
    assert.equal(await vhost.depth("billing"), held + 1);
  });
});
