import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Owners } from "../../model/change/owners";
import { planTopology } from "../../model/plan";
import { recordBinding, recordsExchange } from "../../model/rabbitmq/records";
import { scratchFolder, Vhost } from "../support/broker";
import { cli } from "../support/process";
import { bind, queue, topology } from "../support/topologies";

const STACK = "organization/shop/production";
const on = (key) => ({ bindings: [{ exchange: "orders", key }] });

describe("diff of a broker and a stack file", () => {
  let vhost: Vhost;
  beforeEach(async () => (vhost = await Vhost.create()));
  afterEach(() => vhost.remove());

  const shop = (queues) => ({ vhost: vhost.name, exchanges: { orders: { type: "topic", redelivery: {} } }, queues });
  const DEPLOYED = { billing: { ...on("order.#"), retry: { delays: ["5s"] }, ttl: "1h" }, old: on("*.old") };

  function diff(args, ...options) {
    const file = join(scratchFolder(), "Pulumi.production.yaml");
    writeFileSync(file, JSON.stringify({ config: { "rabbitmq-topology:topologies": { shop: args } } }));
    const { endpoint, username, password } = vhost.broker.management.access;
    return cli(["diff", endpoint, file, ...options], {
      env: { RABBITMQ_USERNAME: username, RABBITMQ_PASSWORD: password },
    });
  }

  it("shows only what the stack would change, with examples that the broker routes as it says", async () => {
    const plan = planTopology("shop", shop(DEPLOYED));
    const records = new Owners(STACK, []).claimOf({ id: "Topology shop", plan });
    const theirs = topology(queue("theirs"), bind("orders", "theirs", "order.paid"));
    await vhost.load(
      topology(plan.definitions, theirs, { exchanges: [recordsExchange(STACK)], bindings: records.map(recordBinding) }),
    );

    const edited = shop({ billing: { ...on("order.*.eu"), retry: { delays: ["5s", "1m"] } } });
    const [same, json] = await Promise.all([diff(shop(DEPLOYED)), diff(edited, "--json")]);
    assert.deepEqual([same.status, same.stdout], [0, ""]);
    const { changes, settings, queues } = JSON.parse(json.stdout);
    assert.deepEqual(
      settings.map(({ name, setting, before, after }) => [name, setting, before, after]),
      [
        ["billing", "retry-delays", [5000], [5000, 60_000]],
        ["billing", "message-ttl", 3_600_000, null],
      ],
    );
    assert.deepEqual(
      queues.removed.map(({ name }) => name),
      ["old", "old.parked"],
    );
    assert.deepEqual(
      changes.map(({ key }) => key),
      ["order.old", "order.other", "order.paid", "other.old"],
    );

    async function holdTo(side: "before" | "after") {
      for (const change of changes) await vhost.publish(change.exchange, change.key);
      for (const name of ["billing", "old", "shop.unroutable", "theirs"]) {
        const expected = changes.filter((change) => change[side].includes(name)).map(({ key }) => key);
        for (const key of expected) assert.equal((await vhost.take(name)).fields.routingKey, key);
        assert.equal(await vhost.depth(name), 0, name);
      }
    }
    await holdTo("before");
    const channel = await vhost.channel();
    await channel.unbindQueue("billing", "orders", "order.#");
    await channel.unbindQueue("old", "orders", "*.old");
    await channel.bindQueue("billing", "orders", "order.*.eu");
    await holdTo("after");
  });

  it("takes a vhost that the stack will create to be empty, and refuses any other that is missing", async () => {
    const args = { vhost: `${vhost.name}-new`, queues: { billing: {} } };
    const [created, missing] = await Promise.all([diff({ ...args, createVhost: true }), diff(args)]);
    assert.deepEqual([created.status, created.output, missing.status], [0, "queue billing is new\n", 2]);
    assert.match(missing.stderr, /has no vhost/);
  });
});
