import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { Vhost, waitFor } from "../support/broker";
import { Stack } from "../support/stack";

const UP = ["up", "--skip-preview", "--yes"];
const PASSWORD = "not-a-real-one";

describe("a protected stack under traffic", () => {
  let vhost: Vhost, stack: Stack, traffic: Traffic;

  const orders = { type: "topic" };
  const paid = [{ exchange: "orders", key: "order.paid" }];
  const billing = { bindings: paid, retry: { delays: ["200ms"] }, ttl: "1h" };
  const audit = { bindings: [{ exchange: "orders", key: "order.audited" }] };
  const biller = () => ({ [`${vhost.name}-billing`]: { password: PASSWORD, consumesFrom: ["billing"] } });
  const shop = (changes = {}) => ({
    vhost: vhost.name,
    exchanges: { orders },
    queues: { billing, audit },
    applications: biller(),
    ...changes,
  });
  const withBilling = (more) => shop({ queues: { billing: { ...billing, ...more }, audit } });
  const accepting = (rule, name) => ({ accept: [{ rule, name, reason: "On purpose." }] });
  const everything = async () => [await vhost.snapshot(), await vhost.api("GET", "permissions", Object.keys(biller()))];

  async function assertNothingLost(ends = ["billing.parked"]) {
    await traffic.flow(25);
    const { lost, unexpected, duplicated } = await traffic.drain(ends, ["audit", "shop.unroutable"]);
    assert.deepEqual({ lost, unexpected, duplicated }, { lost: 0, unexpected: 0, duplicated: 0 });
    assert.equal(await vhost.depth("audit"), 1);
  }

  beforeEach(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
    await stack.topologies({ shop: shop() }).up();
    await vhost.publish("orders", "order.audited");
    const route = { vhost: vhost.name, exchange: "orders", key: "order.paid", queue: "billing" };
    traffic = new Traffic({ brokers: [vhost.broker], ...route, perSecond: 20 });
  });
  afterEach(async () => {
    await traffic?.close();
    await vhost.remove();
  });

  it("is left as it was by each run that it refuses, in the broker and the state", async () => {
    const held = async () => [
      await everything(),
      // Pulumi's own entries follow the program's exports, and a destroy.
      Object.fromEntries(
        (await stack.resources())
          .filter(({ type }) => !type.startsWith("pulumi:"))
          // A secret is encrypted afresh each time that the state is saved.
          .map(({ urn, id, outputs }) => [urn, [id, { ...outputs, password: undefined }]]),
      ),
    ];
    const before = await held();
    await waitFor("the statistics", async () => (await vhost.api("GET", "queues", ["audit"])).messages === 1);
    for (const [topologies, expected] of [
      [
        { shop: shop({ queues: { billing, ledger: audit } }) },
        /removal-protected {2}queue "audit"\s+.*"audit" holds 1 message\./,
      ],
      [{ store: withBilling({ parking: { queue: { name: "dead" } } }) }, /removal-protected {2}queue "billing.parked"/],
      [
        { shop: withBilling({ names: { returnPrefix: "back" } }) },
        /settings-permanent {2}queue "billing.wait.1.200ms"/,
      ],
      [{ shop: shop({ exchanges: { orders: { type: "direct" } } }) }, /settings-permanent {2}exchange "orders"/],
      [{}, /removal-protected {2}exchange "orders"/],
    ]) {
      const output = await stack.topologies(topologies).fail(...UP);
      assert.match(output, expected);
      assert.doesNotMatch(output, /^\s+at .*:\d+|unhandled|pulumi state/m);
    }
    assert.match(await stack.fail("destroy", "--skip-preview", "--yes"), /protect/);
    assert.deepEqual(await held(), before);

    const { output } = await stack.topologies({ shop: shop() }).up("--expect-no-changes");
    assert.doesNotMatch(output, /In vhost|Diagnostics/);
    await assertNothingLost();
  });

  it("is renamed, split, handed over and put together again, with no change to its routes", async () => {
    const withoutRecords = async () => [await vhost.routes(), (await everything())[1]];
    const before = await withoutRecords();
    const unroutable = { name: "shop.unroutable" };
    const fromTheirs = paid.map((binding) => ({ ...binding, existing: true }));
    const team = (queue) => ({
      vhost: vhost.name,
      queues: { billing: { ...queue, bindings: fromTheirs } },
      applications: biller(),
    });
    const rest = shop({ unroutable, queues: { audit }, applications: {} });

    for (const topologies of [
      { store: rest, team: team(billing) },
      { store: rest, team: team({ existing: true }) },
      { shop: shop() },
    ]) {
      const { output } = await stack.topologies(topologies).up();
      assert.ok(!output.includes(PASSWORD));
      assert.deepEqual(await withoutRecords(), before);
    }
    assert.ok(
      !JSON.stringify((await stack.resources()).filter(({ type }) => !type.startsWith("pulumi:"))).includes(PASSWORD),
    );
    await assertNothingLost();
  });

  it("retires what is removed on purpose, which keeps its messages", async () => {
    const emptied = {
      vhost: vhost.name,
      exchanges: { orders },
      queues: { audit },
      ...accepting("removal-protected", "billing"),
    };
    const { output } = await stack.topologies({ store: emptied }).succeed("up", "--yes");
    assert.match(output, /orders \/ order.paid no longer reaches billing; it will be kept in store.unroutable/);
    assert.match(output, /queue "billing" is retired.*"billing" holds [\d,]+ message/);
    await traffic.until("a message to be caught", async () => (await vhost.depth("store.unroutable")) > 0);

    const dropping = { orders: { ...orders, unroutable: { enabled: false } } };
    await stack.topologies({ store: shop({ exchanges: dropping, ...accepting("fallback-removed", "orders") }) }).up();
    assert.ok(!(await vhost.names("policies")).includes("orders.unroutable"));

    // The last topology of the vhost goes.
    await stack.topologies({ store: shop({ protect: false }) }).up();
    await traffic.flow(25);
    await traffic.stopPublishing();
    await stack.topologies({}).up();
    await stack.up();
    const { lost, duplicated } = await traffic.drain(["billing.parked", "store.unroutable"], ["audit"]);
    assert.deepEqual([lost, duplicated, await vhost.depth("audit")], [0, 0, 1]);
    const records = (await vhost.api("GET", "bindings")).filter(({ routing_key }) => routing_key === "retired");
    assert.ok(records.some((record) => record.arguments.objects.includes("queue audit")));
  });
});
