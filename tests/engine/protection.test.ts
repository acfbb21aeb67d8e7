import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { Vhost } from "../support/broker";
import { Stack } from "../support/stack";

const UP = ["up", "--skip-preview", "--yes"];
/** With one, a rename is stopped even sooner, by the look at the broker. */
const NO_APPLICATIONS = { applications: {} };

describe("protection", () => {
  let vhost: Vhost, stack: Stack, traffic: Traffic, deployed;

  const billing = { bindings: [{ exchange: "orders", key: "order.paid" }], retry: { delays: ["200ms"] }, ttl: "1h" };
  const audit = { bindings: [{ exchange: "orders", key: "order.audited" }] };
  const shop = (changes = {}) => ({
    vhost: vhost.name,
    exchanges: { orders: { type: "topic" } },
    queues: { billing, audit },
    applications: { [`${vhost.name}-billing`]: { password: "not-a-real-one", consumesFrom: ["billing"] } },
    ...changes,
  });

  async function assertNothingDeleted() {
    const now = await vhost.snapshot();
    for (const kind of ["queues", "exchanges", "bindings"]) {
      assert.deepEqual(
        deployed[kind].filter((object) => !now[kind].includes(object)),
        [],
      );
    }
    assert.deepEqual(await vhost.names("policies"), ["billing.limits", "orders.unroutable", "shop.unroutable.limits"]);
    assert.ok(await vhost.api("GET", "permissions", [`${vhost.name}-billing`]));
    assert.equal(await vhost.depth("audit"), 1);
    await traffic.flow(25);
  }

  async function assertNothingLost() {
    const { lost, unexpected, duplicated } = await traffic.drain(["billing.parked", "shop.unroutable"], ["audit"]);
    assert.deepEqual({ lost, unexpected, duplicated }, { lost: 0, unexpected: 0, duplicated: 0 });
  }

  async function deploy() {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
    await stack.topologies({ shop: shop() }).up();
    deployed = await vhost.snapshot();
    await vhost.publish("orders", "order.audited");
  }

  function startTraffic() {
    const route = { vhost: vhost.name, exchange: "orders", key: "order.paid", queue: "billing" };
    traffic = new Traffic({ brokers: [vhost.broker], ...route, perSecond: 50 });
  }

  async function remove() {
    await traffic?.close();
    await vhost.remove();
  }

  // A refused run leaves what was deployed, so these share a deployment.
  describe("against mistakes under traffic", () => {
    before(() => deploy().then(startTraffic));
    after("nothing was lost or multiplied", () => assertNothingLost().finally(remove));

    it("refuses to destroy", async () => {
      assert.match(await stack.fail("destroy", "--skip-preview", "--yes"), /protect/);
      await assertNothingDeleted();
    });

    it("refuses to remove a queue", async () => {
      assert.match(await stack.topologies({ shop: shop({ queues: { billing } }) }).fail(...UP), /protect/);
      await assertNothingDeleted();
    });

    it("refuses to change a queue's type, in the preview and without one", async () => {
      stack.topologies({ shop: shop({ queues: { billing, audit: { ...audit, type: "classic" } } }) });
      assert.match(await stack.fail("preview"), /protect/);
      assert.match(await stack.fail(...UP), /protect/);
      await assertNothingDeleted();
    });

    it("refuses to change an exchange's type", async () => {
      assert.match(
        await stack.topologies({ shop: shop({ exchanges: { orders: { type: "direct" } } }) }).fail(...UP),
        /protect/,
      );
      await assertNothingDeleted();
    });

    it("refuses a rename, and the documented way back leaves nothing to change", async () => {
      assert.match(await stack.topologies({ store: shop(NO_APPLICATIONS) }).fail(...UP), /protect/);
      await assertNothingDeleted();

      const { urn } = (await stack.resources()).find((resource) => resource.urn.endsWith("Topology::store"));
      await stack
        .topologies({ shop: shop() })
        .succeed("state", "delete", urn, "--target-dependents", "--force", "--yes");
      await stack.up("--refresh");
      await assertNothingDeleted();
      assert.deepEqual((await vhost.snapshot()).policies, deployed.policies);
    });
  });

  describe("through a rename under traffic", () => {
    beforeEach(() => deploy().then(startTraffic));
    afterEach(remove);

    it("renames on purpose, with renamedFrom", async () => {
      const { output } = await stack
        .topologies({ outlet: shop({ renamedFrom: "shop", unroutable: { name: "shop.unroutable" } }) })
        .up();
      assert.doesNotMatch(output, /created|deleted|replaced/);
      assert.ok((await stack.resources()).some(({ urn }) => urn.endsWith("::outlet:queue:billing")));
      await assertNothingDeleted();
      await assertNothingLost();
    });

    it("keeps every message even when a refused rename is forced through with state unprotect", async () => {
      await stack
        .topologies({ market: shop({ ...NO_APPLICATIONS, unroutable: { name: "shop.unroutable" } }) })
        .fail(...UP);
      await stack.succeed("state", "unprotect", "--all", "--yes");
      await stack.up();
      assert.equal(await vhost.depth("audit"), 1);

      // The old names took their bindings with them, so new messages are caught until a refresh puts those back.
      await traffic.until("a message to be caught", async () => (await vhost.depth("shop.unroutable")) > 0);
      await stack.topologies({ market: shop({ unroutable: { name: "shop.unroutable" } }) }).up("--refresh");
      await assertNothingDeleted();
      await assertNothingLost();
    });
  });

  describe("when it is lifted", () => {
    beforeEach(deploy);
    afterEach(remove);

    it("removes a queue on purpose, once it has been deployed unprotected", async () => {
      await stack.topologies({ shop: shop({ queues: { billing, audit: { ...audit, protect: false } } }) }).up();
      await stack.topologies({ shop: shop({ queues: { billing } }) }).up();
      assert.deepEqual(
        (await vhost.names("queues")).filter((name) => name.startsWith("audit")),
        [],
      );
    });

    it("hands a queue over on purpose, with its messages, by leaving it out of the state", async () => {
      await vhost.publish("orders", "order.paid");
      await stack.succeed("state", "unprotect", "--all", "--yes");
      const queues = { billing: { existing: true, bindings: billing.bindings } };
      await stack.topologies({ shop: shop({ queues }) }).up();
      await vhost.publish("orders", "order.paid");
      assert.equal(await vhost.depth("billing"), 2);
      assert.ok(
        !(await stack.resources()).some(({ urn }) => urn.endsWith(":queue:billing") && urn.includes("rabbitmq:index")),
      );
      assert.match(await stack.fail("destroy", "--skip-preview", "--yes"), /protect/);
    });
  });
});
