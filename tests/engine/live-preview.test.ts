import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { Vhost } from "../support/broker";
import { Stack } from "../support/stack";

const SHADOW = {
  name: "ttl-all",
  pattern: "^orders$",
  priority: 20,
  applyTo: "all",
  definition: { "message-ttl": 1000 },
};

describe("the look at the broker in preview and up", () => {
  let vhost: Vhost, stack: Stack;
  beforeEach(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
  });
  afterEach(() => vhost.remove());

  const provider = (endpoint = vhost.broker.endpoint) =>
    `const provider = new rabbitmq.Provider("p", { endpoint: "${endpoint}", username: "guest", password: pulumi.secret("guest") });`;

  it("stops a change before any object is touched, with the default provider", async () => {
    const shop = (key) => ({
      shop: {
        vhost: vhost.name,
        exchanges: { orders: { type: "topic" } },
        queues: { q: { bindings: [{ exchange: "orders", key }] } },
      },
    });
    await stack.topologies(shop("old")).up();
    await vhost.load({ policies: [SHADOW] });
    const before = await vhost.snapshot();

    stack.topologies(shop("new"));
    for (const args of [["preview"], ["up", "--skip-preview", "--yes"]]) {
      const output = await stack.fail(...args);
      assert.match(
        output,
        /error {2}policy-shadowed {2}exchange "orders"\n\s+Policy "ttl-all" \(priority 20\) outranks/,
      );
      assert.doesNotMatch(output, /^\s+at .*:\d+|serializing/m);
    }
    assert.deepEqual(await vhost.snapshot(), before);

    await vhost.api("DELETE", "policies", [SHADOW.name]);
    await stack.up();
    assert.notDeepEqual((await vhost.snapshot()).bindings, before.bindings);
  });

  it("stops with an explicit provider too, and creates no user", async () => {
    await vhost.load({ policies: [SHADOW] });
    stack.program(`${provider()}
      new ours.Topology("shop", {
        vhost: "${vhost.name}",
        exchanges: { orders: { type: "topic" } },
        applications: { "never-made": { password: pulumi.secret("p"), publishesTo: ["orders"] } },
      }, { provider });`);
    assert.match(await stack.fail("up", "--skip-preview", "--yes"), /policy-shadowed/);
    assert.deepEqual(await vhost.names("queues"), []);
    await assert.rejects(vhost.broker.management.get(["users", "never-made"]), { fault: "not-found" });
  });

  it("is not stopped by what the same run creates", async () => {
    stack.program(`
      const vhost = new rabbitmq.VHost("v", { name: "${vhost.name}-new" }).name;
      const legacy = new rabbitmq.Exchange("legacy", { name: "legacy", vhost, settings: { type: "direct", durable: true } });
      new ours.Topology("shop", { vhost, protect: false, exchanges: { legacy: { existing: true } } }, { dependsOn: [legacy] });`);
    const { output } = await stack.succeed("up", "--yes");
    assert.match(output, /Not on the broker yet: .*"legacy"/);
    assert.deepEqual(await new Vhost(vhost.broker, `${vhost.name}-new`).names("policies"), ["legacy.unroutable"]);
    await stack.destroy();
  });

  it("says so when the provider's address is not known yet", async () => {
    stack.program(`
      const endpoint = new rabbitmq.VHost("v", { name: "never-created" }).id.apply(() => "${vhost.broker.endpoint}");
      const provider = new rabbitmq.Provider("p", { endpoint, username: "guest", password: "guest" });
      new ours.WorkQueue("q", {}, { provider });`);
    assert.match((await stack.succeed("preview")).output, /Did not look at the broker/);
  });

  it("makes the same few requests for one component as for ten", async () => {
    let requests = 0;
    const counter = createServer((incoming, outgoing) => {
      requests++;
      const { url: path, method, headers } = incoming;
      incoming.pipe(
        request(vhost.broker.endpoint, { path, method, headers }, (reply) =>
          reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
        ),
      );
    });
    await once(counter.listen(0, "127.0.0.1"), "listening");
    const counts = [];
    for (const queues of [1, 10]) {
      requests = 0;
      stack.program(`${provider(`http://127.0.0.1:${counter.address().port}`)}
        for (let n = 0; n < ${queues}; n++) new ours.WorkQueue("q" + n, { vhost: "${vhost.name}" }, { provider });`);
      await stack.succeed("preview");
      counts.push(requests);
    }
    counter.close();
    assert.deepEqual(counts, [7, 7]);
  });
});
