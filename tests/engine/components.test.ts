import assert from "node:assert/strict";
import { sharedBroker, Vhost } from "../support/broker";
import { Stack } from "../support/stack";

describe("components on their own, with an explicit provider", () => {
  let vhost: Vhost, stack: Stack;

  // The queue comes before the exchange that it binds to, and nothing says dependsOn.
  const program = (exchangeType = "direct") => `
    const provider = new rabbitmq.Provider("broker", { endpoint: "${vhost.broker.endpoint}", username: "guest", password: pulumi.secret("guest") });
    const common = { vhost: new rabbitmq.VHost("vhost", { name: "${vhost.name}" }, { provider, retainOnDelete: true }).name, forceDestroy: true };
    const accept = [{ rule: "settings-permanent", name: "orders", reason: "On purpose." }];
    const queue = new ours.WorkQueue("billing", { ...common, accept, bindings: [{ exchange: "orders", key: "paid" }] }, { provider });
    const lost = new ours.UnroutableExchange("lost", common, { providers: [provider] });
    new ours.PrimaryExchange(
      "orders",
      { ...common, type: "${exchangeType}", unroutable: { exchange: "lost", existing: true } },
      { provider, dependsOn: [lost] },
    );
    const chain = new ours.RedeliveryChain("again", { ...common, exchange: "orders", limit: 2, window: 1, delays: ["100ms"] }, { provider });
    module.exports = { parked: queue.parkedQueue, delayed: chain.delayedExchange, kept: lost.queues, id: queue.resources.queues.billing.id };`;

  before(async () => {
    vhost = new Vhost(await sharedBroker(), "components");
    stack = await Stack.create({ broker: null });
    await stack.program(program()).succeed("up", "--yes");
  });
  after(() => vhost.remove());

  it("work together, and expose their names and resources", async () => {
    assert.deepEqual(await stack.outputs(), {
      parked: "billing.parked",
      delayed: "orders.delayed",
      kept: ["lost"],
      id: "billing@components",
    });
    for (const [key, count, queue] of [
      ["paid", 1, "billing"],
      ["paid", 2, "orders.unprocessed"],
      ["typo", 1, "lost"],
    ]) {
      await vhost.publish("orders.delayed", key, queue, { headers: { "redeliver-count": count } });
      assert.equal((await vhost.take(queue)).content.toString(), queue);
    }
  });

  it("put back another component's binding when an exchange is replaced, and keep the queue", async () => {
    await vhost.publish("orders", "paid", "before");
    await stack.program(program("topic")).up();
    assert.equal((await vhost.api("GET", "exchanges", ["orders"])).type, "topic");
    await vhost.publish("orders", "paid", "after");
    for (const body of ["before", "after"]) assert.equal((await vhost.take("billing")).content.toString(), body);
  });

  it("leave nothing when they are destroyed with forceDestroy", async () => {
    await stack.destroy();
    assert.deepEqual(Object.values(await vhost.snapshot()).flat(), []);
  });
});

describe("two stacks in one vhost", () => {
  it("leave one catching, retrying and parking when the other, which created the vhost, is destroyed", async () => {
    const vhost = new Vhost(await sharedBroker(), "two-stacks");
    const deploy = async (name, createVhost) => {
      const stack = await Stack.create();
      const queues = { [name]: { bindings: [{ exchange: name, key: "work" }], retry: { delays: ["100ms"] } } };
      await stack
        .topologies({
          [name]: { vhost: vhost.name, createVhost, protect: false, exchanges: { [name]: { type: "direct" } }, queues },
        })
        .up();
      return stack;
    };
    const first = await deploy("first", true);
    await deploy("second", false);
    await first.destroy();

    let deliveries = 0;
    const channel = await vhost.channel();
    await channel.consume("second", (message) => {
      deliveries++;
      channel.reject(message, false);
    });
    await vhost.publish("second", "work");
    await vhost.publish("second", "typo");
    await vhost.take("second.unroutable");
    await vhost.take("second.parked");
    assert.equal(deliveries, 2);
    await vhost.remove();
  });
});
