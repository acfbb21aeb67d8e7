// The losses behind some rules, each seen on a broker beside the finding that names it.

import assert from "node:assert/strict";
import { readDefinitions } from "../../client/read";
import { check } from "../../model/check";
import { planTopology } from "../../model/plan";
import { brokerCan, privateBroker, Vhost, waitFor } from "../support/broker";
import { useTopologies } from "../support/consumer";
import { exchange, policy, topology } from "../support/topologies";

async function errorsIn(vhost: Vhost) {
  const findings = check(await readDefinitions(vhost.broker.management, vhost.name));
  return findings.filter(({ level }) => level === "error").map(({ rule, name }) => `${rule} ${name}`);
}

async function publishMany(vhost: Vhost, to: string, key: string, count: number) {
  for (let number = 0; number < count; number++) await vhost.publish(to, key, String(number));
}

describe("a loss that check reports", () => {
  const deploy = useTopologies();

  it("happens to a holding queue under a catch-all with reject-publish-dlx", async () => {
    const vhost = await deploy({ exchanges: { orders: { type: "topic" } } });
    await vhost.load(topology(policy("all", ".*", { "max-length": 5, overflow: "reject-publish-dlx" }, 0, "queues")));
    assert.deepEqual(await errorsIn(vhost), ["overflow-drops shop.unroutable.expired"]);
    // A queue takes a new policy in its own time, and keeps everything until then.
    await waitFor("confirmed messages to be dropped", async () => {
      await publishMany(vhost, "shop.unroutable.expired", "mistyped", 6);
      return (await vhost.depth("shop.unroutable.expired")) === 5;
    });
  });

  it("happens to the key of a retry under a policy with dead-letter-routing-key", async () => {
    const vhost = await Vhost.create();
    await vhost.load(topology(policy("theirs", "^jobs$", { "dead-letter-routing-key": "dead" })));
    await vhost.load(planTopology("shop", { queues: { jobs: { retry: { delays: ["50ms"] } } } }).definitions);
    assert.deepEqual(await errorsIn(vhost), ["retry-key-replaced jobs"]);
    await vhost.publish("jobs.replay", "mine");
    const channel = await vhost.channel();
    channel.reject(await waitFor("the message", () => channel.get("jobs")), false);
    assert.equal((await vhost.take("jobs")).fields.routingKey, "dead");
    await vhost.remove();
  });

  it("happens at a restart to a classic queue with a length limit, and not to a quorum queue", async () => {
    const vhost = await Vhost.create({ broker: await privateBroker() });
    const queues = { classic: { type: "classic", maxLength: 20 }, quorum: { maxLength: 20 } };
    await vhost.load(planTopology("shop", { queues }).definitions);
    assert.deepEqual(await errorsIn(vhost), ["classic-limit-drops classic"]);
    const channel = await vhost.channel();
    for (const name of Object.keys(queues)) {
      await publishMany(vhost, "", name, 15);
      for (let taken = 0; taken < 15; taken++) await waitFor("a message", () => channel.get(name));
      await publishMany(vhost, "", name, 20);
    }

    await vhost.broker.stop();
    await vhost.broker.start();
    await vhost.waitForDepth("quorum", 35);
    assert.deepEqual([await vhost.depth("classic"), await vhost.depth("classic.parked")], [20, 0]);
    await vhost.broker.remove();
  });

  it("is not reported for an exchange that is not durable, where it survives a restart", async () => {
    const vhost = await Vhost.create({ broker: await privateBroker() });
    await vhost.load(topology(exchange("control", "fanout", {}, { durable: false })));
    const isReported = check(await readDefinitions(vhost.broker.management, vhost.name)).some(
      ({ rule }) => rule === "transient",
    );
    assert.equal(isReported, await brokerCan("transientExchanges"));

    await vhost.broker.stop();
    await vhost.broker.start();
    // Some 4.2 nodes keep it too, which their version does not show.
    assert.ok(isReported || (await vhost.names("exchanges")).includes("control"));
    await vhost.broker.remove();
  });
});
