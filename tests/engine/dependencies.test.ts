import assert from "node:assert/strict";
import { sharedBroker, Vhost } from "../support/broker";
import { Stack } from "../support/stack";

describe("a component among a program's other resources", () => {
  let vhost: Vhost, stack: Stack;

  // Three delays make more children than are constructed in one turn.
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
    assert.ok(children.length > 25, `only ${children.length} children`);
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
    const { output } = await stack.program(program({ name: "invoices" })).up();
    assert.doesNotMatch(output, /rabbitmq:index:\w+ \S+ (created|deleted|replaced)/);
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
