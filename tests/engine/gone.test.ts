// Components that leave the program, in every kind of program, and stacks that are destroyed.

import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { freePort } from "../../dev/system";
import { readRecords } from "../../client/read";
import { sharedBroker, Vhost } from "../support/broker";
import { Stack } from "../support/stack";

const UP = ["up", "--skip-preview", "--yes"];
const DESTROY = ["destroy", "--skip-preview", "--yes"];
const PAUSE = "await new Promise((resolve) => setTimeout(resolve, 700));";
const ORDERS = { exchanges: { orders: { type: "topic" } } };
const BOUND = { bindings: [{ exchange: "orders", key: "paid", existing: true }], retry: { delays: ["1h"] } };

describe("a component that leaves the program", () => {
  let vhost: Vhost, stack: Stack, traffic: Traffic;
  beforeEach(async () => ([vhost, stack] = await Promise.all([Vhost.create(), Stack.create()])));
  afterEach(async () => {
    await traffic?.close();
    await vhost.remove();
  });

  const constructing = (type, name, args, opts = "{}") =>
    `new ours.${type}("${name}", ${JSON.stringify({ vhost: vhost.name, ...args })}, ${opts});`;
  const retired = async () =>
    (await readRecords(vhost.broker.management, vhost.name)).flatMap(({ says, objects }) =>
      says === "retired" ? objects : [],
    );
  async function startTraffic() {
    traffic = new Traffic({
      brokers: [vhost.broker],
      vhost: vhost.name,
      exchange: "orders",
      key: "paid",
      perSecond: 20,
    });
    await traffic.until("a backlog", () => traffic.confirmed >= 10);
  }
  async function assertKept(...ends) {
    const { lost, duplicated, found } = await traffic.drain(ends);
    assert.deepEqual([lost, duplicated, Object.keys(found).sort()], [0, 0, ends]);
  }

  for (const style of ["async", "inline"]) {
    it(`is refused while protected, and is then retired, down to the last, in an ${style} program`, async () => {
      const run = async (command, ...components) => {
        const source = `${PAUSE} ${components.join(PAUSE)}`;
        if (style === "inline") return stack.inline(source).inlineRun(command);
        return stack.program(`(async () => { ${source} })();`).pulumi(...(command === "up" ? UP : [command]));
      };
      const succeed = async (...components) => {
        const { status, output } = await run("up", ...components);
        assert.equal(status, 0, output);
        return output;
      };
      const shop = (more = {}) => constructing("Topology", "shop", { ...ORDERS, protect: false, ...more });
      await succeed(shop(), constructing("WorkQueue", "billing", BOUND));
      await startTraffic();

      const before = await vhost.snapshot();
      for (const command of ["preview", "up"]) {
        const { status, output } = await run(command, shop());
        assert.notEqual(status, 0);
        assert.match(output, /removal-protected {2}queue "billing"\s+.*"billing" holds [\d,]+ message/);
      }
      assert.deepEqual(await vhost.snapshot(), before);

      const accept = [{ rule: "removal-protected", name: "billing", reason: "On purpose." }];
      assert.match(await succeed(shop({ accept })), /queue "billing" is retired/);
      await succeed();
      assert.deepEqual(
        (await stack.resources()).filter(({ type }) => type.includes("rabbitmq:index")),
        [],
      );
      for (const identity of ["queue billing", "exchange orders", "queue shop.unroutable"])
        assert.ok((await retired()).includes(identity), identity);
      await assertKept("billing", "shop.unroutable");
    });
  }

  it("changes nothing when it is renamed while its provider and password change, and is destroyed after they change again", async () => {
    const user = `${vhost.name}-deployer`;
    const setPassword = (password) =>
      vhost.broker.management.send("PUT", ["users", user], {}, { password, tags: "policymaker" });
    const program = async (name, password, queues) => {
      await setPassword(password);
      await vhost.api("PUT", "permissions", [user], { configure: ".*", write: ".*", read: ".*" });
      const args = { ...ORDERS, protect: false, unroutable: { name: "lost" }, queues };
      return stack.program(`
        const provider = new rabbitmq.Provider("for-${name}", { endpoint: "${vhost.broker.endpoint}", username: "${user}", password: pulumi.secret("${password}") });
        ${constructing("Topology", name, args, "{ provider }")}`);
    };
    // The environment leads nowhere, and no provider is made by default.
    stack.env.RABBITMQ_PASSWORD = "wrong";
    stack.config({ "pulumi:disable-default-providers": ["*"] });
    await (await program("shop", "first", { billing: BOUND, old: {} })).up();
    await startTraffic();
    const before = await vhost.routes();

    assert.match(
      (await (await program("store", "second", { billing: BOUND })).up()).output,
      /what Topology shop had is now declared by another component/,
    );
    assert.deepEqual([await vhost.routes(), (await retired()).includes("queue old")], [before, true]);
    assert.ok(!JSON.stringify(await stack.resources()).includes("second"));

    await setPassword("third");
    assert.match((await stack.destroy()).output, /stays as it is.*wrong username or password/);
    await assertKept("billing");
  });

  it("leaves nothing with forceDestroy, not even its vhost, once no other stack leads into it", async () => {
    await vhost.remove();
    vhost = new Vhost(await sharedBroker(), "pull-request");
    const applications = { "pull-request-app": { password: "p", consumesFrom: ["billing"] } };
    const shop = {
      vhost: vhost.name,
      createVhost: true,
      forceDestroy: true,
      ...ORDERS,
      queues: { billing: BOUND },
      applications,
    };
    await stack.topologies({ shop }).up();
    await vhost.publish("orders", "paid");
    const other = await Stack.create({ name: "other" });
    const exchanges = { payments: { type: "topic", unroutable: { exchange: "shop.unroutable", existing: true } } };
    await other.topologies({ finance: { vhost: vhost.name, forceDestroy: true, exchanges } }).up();

    assert.match((await stack.succeed("destroy", "--preview-only")).output, /shop:destroy-deletes-messages +delete/);
    const before = await vhost.snapshot();
    const refusal = await stack.fail(...DESTROY, "--continue-on-error");
    assert.match(
      refusal,
      /destroy-blocked {2}exchange "shop.unroutable"\s+.*exchange "payments".*for the stack .*\/other/,
    );
    assert.doesNotMatch(refusal, /^\s+at .*:\d+/m);
    assert.deepEqual(await vhost.snapshot(), before);

    await other.destroy();
    await vhost.close();
    assert.match((await stack.destroy()).output, /has left vhost "pull-request":\s+forceDestroy deletes /);
    const all = await vhost.broker.management.get(["definitions"]);
    assert.doesNotMatch(JSON.stringify(all), /pull-request/);
    vhost = await Vhost.create();
  });

  it("comes back whole, with its users, after a destroy that another component stopped", async () => {
    const user = `${vhost.name}-biller`;
    const applications = { [user]: { password: "p", consumesFrom: ["billing"] } };
    const shop = { vhost: vhost.name, protect: false, ...ORDERS, queues: { billing: BOUND }, applications };
    await stack.topologies({ shop, kept: { vhost: vhost.name, queues: { mail: {} } } }).up();
    const [routes, rights] = [await vhost.routes(), await vhost.api("GET", "permissions", [user])];
    assert.match(await stack.fail(...DESTROY), /removal-protected/);
    await assert.rejects(vhost.api("GET", "permissions", [user]));
    await stack.up();
    assert.deepEqual([await vhost.routes(), await vhost.api("GET", "permissions", [user])], [routes, rights]);
    await stack.up("--expect-no-changes");
  });

  it("is destroyed when its broker has gone, unless it is protected", async () => {
    const nowhere = `http://127.0.0.1:${await freePort()}`;
    const destroyed = async (protect) => {
      await stack.topologies({ shop: { vhost: vhost.name, protect, ...ORDERS } }).up();
      return stack.start(DESTROY, { env: { ...stack.env, RABBITMQ_ENDPOINT: nowhere } }).done;
    };
    assert.match(
      (await destroyed(true)).output,
      /is protected, and its broker cannot be asked[^]*pulumi stack rm --force/,
    );
    assert.deepEqual([(await destroyed(false)).status, await stack.resources()], [0, []]);
  });

  it("is renamed, retired and destroyed from a program in another language", async () => {
    stack.servePlugin();
    const remote = (type, name, args) =>
      `new (require("@pulumi/pulumi").ComponentResource)("rabbitmq-topology:index:${type}", "${name}", ${JSON.stringify({ vhost: vhost.name, ...args })}, {}, true);`;
    const write = (name, queues, more = {}, beside = "") =>
      stack.write(
        "index.js",
        remote("Topology", name, { ...ORDERS, unroutable: { name: "lost" }, queues, ...more }) + beside,
      );
    const scratch = remote("WorkQueue", "scratch", { forceDestroy: true });
    await write("shop", { billing: BOUND, old: { protect: false } }, {}, scratch).up();
    await startTraffic();
    const { output } = await write("store", { billing: BOUND }).succeed("up", "--yes");
    assert.match(output, /if WorkQueue scratch has left the program, forceDestroy deletes[^]*queue "old" is retired/);
    assert.ok((await retired()).includes("queue old"));
    assert.match(await stack.fail(...DESTROY), /removal-protected/);
    await assertKept("billing");

    await write("store", { billing: BOUND }, { forceDestroy: true }).up();
    assert.match((await stack.destroy()).output, /has left vhost .*\s+forceDestroy deletes /);
    assert.deepEqual(Object.values(await vhost.snapshot()).flat(), []);
  });
});
