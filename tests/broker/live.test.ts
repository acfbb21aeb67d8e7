import assert from "node:assert/strict";
import fc from "fast-check";
import { createVhost } from "../../client/changes";
import { readFacts } from "../../client/facts";
import { BrokerError } from "../../client/management";
import { reviewRun } from "../../model/change/run";
import { check } from "../../model/check";
import { planTopology } from "../../model/plan";
import { userTag } from "../../model/rabbitmq/roles";
import { FEDERATED, PREVIEW_CASES, SHOP } from "../fixtures/plan-cases";
import { needCapability, Vhost, waitFor } from "../support/broker";
import { declarations } from "../support/random-declaration";

describe("a declaration laid over a live broker", () => {
  let vhost: Vhost;
  beforeEach(async () => (vhost = await Vhost.create()));
  afterEach(() => vhost.remove());

  async function findings(args, { name = vhost.name } = {}) {
    const plan = planTopology("shop", { vhost: name, ...args });
    const facts = await readFacts(vhost.broker.management, name, { users: true, vhost: true, plugins: true });
    return reviewRun(plan, facts);
  }
  const errors = async (...terms) =>
    (await findings(...terms)).filter(({ level }) => level === "error").map(({ rule, name }) => `${rule} ${name}`);

  for (const { rule, name, title, args, live } of PREVIEW_CASES.filter(({ facts }) => facts === undefined)) {
    it(`stops on ${title}`, async function () {
      if (args.queues?.jobs?.retry?.requeue) await needCapability(this, "quorumConsumerSettings");
      await vhost.load(live);
      for (const { name, applyTo, ...rest } of live.operatorPolicies)
        await vhost.api("PUT", "operator-policies", [name], { ...rest, "apply-to": applyTo });
      assert.deepEqual(await errors(args), [`${rule} ${name === "/" ? vhost.name : name}`]);
    });
  }

  it("gives the findings of check while it is empty, for any declaration", async () => {
    const facts = await readFacts(vhost.broker.management, vhost.name, { users: true, vhost: true });
    fc.assert(
      fc.property(declarations, (args) => {
        const plan = planTopology("shop", { ...args, vhost: vhost.name, brokerVersion: facts.definitions.version });
        assert.deepEqual(reviewRun(plan, facts), check(plan));
      }),
      { seed: 13, numRuns: 150 },
    );
  });

  // On 3.13 the Prometheus plugin starts federation.
  it("stops on a federation key if the broker refuses it for want of the plugin", async () => {
    const facts = () => readFacts(vhost.broker.management, vhost.name, { plugins: true });
    await waitFor("the node's statistics", async () => (await facts()).applications);
    const found = await errors(FEDERATED);
    const policy = { pattern: "^$", definition: { "federation-upstream-set": "all" } };
    const put = vhost.api("PUT", "policies", ["fed"], policy);
    assert.deepEqual(
      found,
      await put.then(
        () => [],
        () => ["plugin-missing fed"],
      ),
    );
  });

  it("waits for a broker whose boot has not ended", async () => {
    const { management } = vhost.broker;
    const get = management.get.bind(management);
    let failures = 2;
    management.get = (...terms) => (failures-- > 0 ? Promise.reject(new BrokerError("failed", "500")) : get(...terms));
    assert.equal((await readFacts(management, vhost.name, {})).hasVhost, true);
  });

  it("stops on a missing vhost, unless it is asked to create it", async () => {
    assert.deepEqual(await errors(SHOP, { name: "absent" }), ["vhost-missing absent"]);
    assert.deepEqual(await findings({ ...SHOP, createVhost: true }, { name: "absent" }), []);
  });

  it("lets createVhost stand for a vhost that exists, which a run leaves as it is", async () => {
    await vhost.api("PUT", "vhosts", [], { description: "Ours" });
    assert.deepEqual(await errors({ ...SHOP, createVhost: true }), []);
    await createVhost(vhost.broker.management, vhost.name);
    assert.equal((await vhost.api("GET", "vhosts", [])).description, "Ours");
  });

  it("stops on a user that someone else created", async () => {
    await vhost.broker.management.send("PUT", ["users", "someone"], {}, { password: "p", tags: [] });
    assert.deepEqual(
      await errors({ ...SHOP, applications: { someone: { password: "p", consumesFrom: ["billing"] } } }),
      ["name-taken someone"],
    );
  });

  it("stops on a user of another topology, whose old declaration would delete it", async () => {
    await vhost.broker.management.send(
      "PUT",
      ["users", "mover"],
      {},
      { password: "p", tags: [userTag(vhost.name, "store")] },
    );
    const args = { ...SHOP, applications: { mover: { password: "p", consumesFrom: ["billing"] } } };
    assert.deepEqual(await errors(args), ["name-taken mover"]);
    assert.deepEqual(await errors({ ...args, userPrefix: "other-" }), []);
  });

  it("knows its own exchange, with no safety net or after an application declared it again", async () => {
    await vhost.load(
      planTopology("shop", { exchanges: { orders: { type: "topic", unroutable: { enabled: false } } } }).definitions,
    );
    assert.deepEqual(await findings(SHOP), []);
    await vhost.load(planTopology("shop", SHOP).definitions);
    await vhost.api("DELETE", "exchanges", ["orders"]);
    await vhost.load({ exchanges: [{ name: "orders", type: "topic" }] });
    assert.deepEqual(await findings(SHOP), []);
  });

  it("says nothing about its own earlier deployment, or what the run is about to change", async () => {
    const declared = (delays, queue = {}) => ({
      exchanges: { orders: { type: "topic", redelivery: { delays } } },
      queues: { billing: { bindings: [{ exchange: "orders", key: "paid" }], retry: { delays }, parking: { queue } } },
    });
    await vhost.load(planTopology("shop", declared(["1s", "2s"], { ttl: "1d" })).definitions);
    assert.deepEqual(await findings(declared(["3s"])), []);
  });
});
