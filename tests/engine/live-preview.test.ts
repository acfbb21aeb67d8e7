import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { brokerVersion, Vhost } from "../support/broker";
import { Stack } from "../support/stack";

const SHADOW = {
  name: "ttl-all",
  pattern: "^orders$",
  priority: 20,
  applyTo: "all",
  definition: { "message-ttl": 1000 },
};

describe("the broker check in preview and up", () => {
  let vhost: Vhost, stack: Stack;
  beforeEach(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
  });
  afterEach(() => vhost.remove());

  const provider = (endpoint = vhost.broker.endpoint) =>
    `const provider = new rabbitmq.Provider("p", { endpoint: "${endpoint}", username: "guest", password: pulumi.secret("guest") });`;

  /** Passes on to the broker the requests that `admits`, and answers the rest with 403. */
  async function relay(admits) {
    const server = createServer((incoming, outgoing) => {
      const { url: path, method, headers } = incoming;
      if (!admits(path)) return outgoing.writeHead(403).end();
      incoming.pipe(
        request(vhost.broker.endpoint, { path, method, headers }, (reply) =>
          reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
        ),
      );
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return { endpoint: `http://127.0.0.1:${server.address().port}` };
  }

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
    const output = await stack.fail("up", "--skip-preview", "--yes");
    assert.match(output, /policy-shadowed/);
    assert.doesNotMatch(output, /^\s+at .*:\d+/m);
    assert.deepEqual(await vhost.names("queues"), []);
    await assert.rejects(vhost.broker.management.get(["users", "never-made"]), { fault: "not-found" });
  });

  it("stops a program in another language with no stack trace", async () => {
    await vhost.load({ policies: [SHADOW] });
    stack.servePlugin();
    const args = { vhost: vhost.name, exchanges: { orders: { type: "topic" } } };
    stack.program(`
      new pulumi.ComponentResource("rabbitmq-topology:index:Topology", "shop", ${JSON.stringify(args)}, {}, true);`);

    const output = await stack.fail("up", "--skip-preview", "--yes");
    assert.match(output, /error {2}policy-shadowed {2}exchange "orders"/);
    assert.doesNotMatch(output, /^\s+at .*(components|model)\//m);
    assert.deepEqual(await vhost.names("queues"), []);
  });

  it("stops an update that may not read the broker, until that is accepted", async () => {
    const gateway = await relay((path) => !path.includes("/operator-policies/"));
    const shop = (accept) =>
      stack.topologies(
        { shop: { vhost: vhost.name, queues: { q: {} }, accept } },
        { "rabbitmq:endpoint": gateway.endpoint },
      );
    assert.match(
      await shop([]).fail("up", "--skip-preview", "--yes"),
      /error {2}broker-unread {2}vhost .*may not GET/s,
    );
    assert.deepEqual(await vhost.names("queues"), []);
    await shop([{ rule: "broker-unread", name: vhost.name, reason: "The gateway hides operator policies." }]).up();
    assert.deepEqual(await vhost.names("queues"), ["q", "q.parked"]);
  });

  it("deploys an operator for 15 work queues, and refuses one whose rights cannot fit", async () => {
    const shop = (names) => {
      const queues = Object.fromEntries(names.map((name) => [name, {}]));
      const applications = { [`${vhost.name}-oncall`]: { password: "p", operator: true } };
      return stack.topologies({ shop: { vhost: vhost.name, brokerVersion: version, queues, applications } });
    };
    const version = (await brokerVersion()).replace(/\.\d+$/, "");
    const alike = Array.from({ length: 15 }, (_, index) => `invoice-worker-${index}`);
    await shop(alike).up();
    assert.equal((await vhost.api("GET", "vhosts", ["permissions"])).length, 2);

    const unlike = Array.from({ length: 15 }, (_, index) => `${index}${"x".repeat(100)}`);
    assert.match(
      await shop([...alike, ...unlike]).fail("preview"),
      /broker-refuses {2}user .*the limit is 1,024 bytes.*split the topology/s,
    );
  });

  it("is not stopped by what the same run creates", async () => {
    stack.program(`
      const vhost = new rabbitmq.VHost("v", { name: "${vhost.name}-new" }).name;
      const legacy = new rabbitmq.Exchange("legacy", { name: "legacy", vhost, settings: { type: "direct", durable: true } });
      new ours.Topology("shop", { vhost, protect: false, exchanges: { legacy: { existing: true } } }, { dependsOn: [legacy] });`);
    const { output } = await stack.succeed("up", "--yes");
    assert.match(output, /Not on the broker yet: .*"legacy"/);
    assert.deepEqual(await new Vhost(vhost.broker, `${vhost.name}-new`).names("policies"), [
      "legacy.unroutable",
      "shop.unroutable.limits",
    ]);
    await stack.destroy();
  });

  it("says what changes in each of two vhosts that change alike", async () => {
    const other = await Vhost.create();
    const alike = ({ name }: Vhost) => ({ vhost: name, queues: { q: {} } });
    const { output } = await stack.topologies({ one: alike(vhost), two: alike(other) }).succeed("preview");
    for (const { name } of [vhost, other]) assert.match(output, new RegExp(`In vhost "${name}":\\s+queue q is new`));
    await other.remove();
  });

  it("says so when the provider's address is not known yet", async () => {
    stack.program(`
      const endpoint = new rabbitmq.VHost("v", { name: "never-created" }).id.apply(() => "${vhost.broker.endpoint}");
      const provider = new rabbitmq.Provider("p", { endpoint, username: "guest", password: "guest" });
      new ours.WorkQueue("q", {}, { provider });`);
    assert.match((await stack.succeed("preview")).output, /Did not check the broker/);
  });

  it("makes the same few requests for one component as for ten", async () => {
    let requests = 0;
    const counter = await relay(() => ++requests);
    const counts = [];
    for (const queues of [1, 10]) {
      requests = 0;
      stack.program(`${provider(counter.endpoint)}
        for (let n = 0; n < ${queues}; n++) new ours.WorkQueue("q" + n, { vhost: "${vhost.name}" }, { provider });`);
      await stack.succeed("preview");
      counts.push(requests);
    }
    assert.deepEqual(counts, [7, 7]);
  });
});
