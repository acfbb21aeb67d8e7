import assert from "node:assert/strict";
import { assertAdopts } from "../support/adoption";
import { privateBroker, Vhost, waitFor } from "../support/broker";

describe("adopting a broker in use", () => {
  it("import adds the safety net, changes nothing else, and says what it left", async () => {
    const broker = await privateBroker({ plugins: ["rabbitmq_federation"] });
    const vhost = await Vhost.create({ broker, name: "a/b" });
    const exchange = (name, type = "direct", table = {}) => ({ name, type, arguments: table });
    const policy = (name, pattern, priority, definition) => ({ name, pattern, priority, definition, applyTo: "all" });
    await vhost.load({
      exchanges: [
        ...["on", "who@where/é", "federated", "downstream", "catch-all", "dead-route"].map((name) => exchange(name)),
        exchange("fork", "fanout"),
        exchange("has-own", "direct", { "alternate-exchange": "catch-all" }),
        exchange("dangling", "direct", { "alternate-exchange": "gone" }),
      ],
      queues: [
        { name: "work" },
        { name: "1_000", arguments: { "x-queue-type": "quorum" } },
        { name: "a-b.unroutable" },
      ],
      bindings: [
        ...["on", "who@where/é", "federated", "downstream", "catch-all", "amq.topic"].map((source) => ({
          source,
          destination: "work",
          routingKey: "k",
        })),
        { source: "fork", destination: "1_000" },
        { source: "fork", destination: "downstream", destinationType: "exchange" },
      ],
      policies: [
        policy("ttl", ".*", 0, { "message-ttl": 86_400_000 }),
        policy("federate", "^federated$", 30, { "federation-upstream-set": "all" }),
        policy("on.unroutable", "^dead-route$", 5, { "alternate-exchange": "gone" }),
      ],
    });
    await vhost.close();

    const { file, caught } = await assertAdopts(broker);
    assert.deepEqual(caught, ["amq.topic", "catch-all", "dead-route", "federated", "has-own", "on", "who@where/é"]);
    assert.match(file, /cannot route: "amq.topic", "catch-all".*\n.*Mandatory returns will stop/);
    assert.match(file, /"dangling": its argument names the alternate exchange "gone"/);
    assert.match(file, /"downstream": "fork" sends some messages both here and elsewhere/);
    assert.match(file, /A rejected message is dropped by .*"work"/);
    assert.doesNotMatch(file, /accept:/);
    assert.equal(
      (await vhost.api("GET", "policies", ["federated.unroutable"])).definition["federation-upstream-set"],
      "all",
    );
    const applied = await waitFor(
      "its policy",
      async () => (await vhost.api("GET", "queues", ["a-b.unroutable-2"])).effective_policy_definition,
    );
    assert.deepEqual(applied, {
      overflow: "reject-publish",
      "dead-letter-exchange": "a-b.unroutable-2.expired",
      "dead-letter-strategy": "at-least-once",
    });
    await broker.remove();
  });
});
