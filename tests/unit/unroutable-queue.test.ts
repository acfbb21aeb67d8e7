import assert from "node:assert/strict";
import { check } from "../../model/check";
import { Scope } from "../../model/monitoring/scope";
import { vhostStatus } from "../../model/monitoring/status";
import { planTopology } from "../../model/plan";
import { VhostIndex } from "../../model/rabbitmq/routing/vhost";
import { SimulatedStack } from "../support/simulated-stack";
import { operatorPolicy, topology } from "../support/topologies";

const planOf = (queues, rest = {}) =>
  planTopology("shop", { exchanges: { orders: { type: "topic" } }, unroutable: { name: "lost", queues }, ...rest });
const policiesOf = (queue) =>
  Object.fromEntries(
    planOf([queue])
      .definitions.policies.filter(({ applyTo }) => applyTo !== "exchanges")
      .map(({ name, priority, definition }) => [`${name} ${priority}`, definition]),
  );
const FORWARD = { "dead-letter-exchange": "lost.expired", "dead-letter-strategy": "at-least-once" };

describe("an unroutable queue", () => {
  it("has one policy for the user's keys and ours, and gives its limits and rank to its second queue", () => {
    const own = { "max-length": 9, "consumer-timeout": 60_000 };
    assert.deepEqual(
      policiesOf({ maxLength: 9, policy: { priority: 30, definition: { "consumer-timeout": 60_000 } } }),
      {
        "lost.limits 30": { ...FORWARD, ...own },
        "lost.expired.limits 30": { overflow: "reject-publish", ...own },
      },
    );
  });

  it("dead-letters at best effort if it is classic, to a queue that never refuses", () => {
    assert.deepEqual(policiesOf({ type: "classic", maxLength: 9 }), {
      "lost.limits 10": { "dead-letter-exchange": "lost.expired", "max-length": 9 },
    });
  });

  it("has a second queue of its own, unless the user has decided what becomes of its messages", () => {
    const own = (definition) => ({ policy: { definition } });
    const queues = {
      a: {},
      b: { expiredQueue: "late" },
      c: { ttl: "1h" },
      d: { existing: true },
      e: own({ "message-ttl": 5 }),
      f: own({ "max-length": 5, overflow: "drop-head" }),
      g: own({ "dead-letter-exchange": "amq.fanout" }),
    };
    const { outputs } = planOf(Object.entries(queues).map(([name, args]) => ({ name, ...args })));
    assert.deepEqual(outputs.exchanges.orders.expiredQueues, ["a.expired", "late"]);
  });

  it("can gain a ttl or be handed over under protection, which leaves its second queue on the broker", () => {
    for (const edit of [{ ttl: "1h" }, { existing: true }]) {
      const stack = new SimulatedStack();
      stack.up({ shop: { unroutable: { queues: [{}] } } });
      const { errors } = stack.up({ shop: { unroutable: { queues: [edit] } } });
      const kept = stack.broker.keys().filter((identity) => /^(?!policy).*expired/.test(identity));
      assert.deepEqual([errors, kept.length], [[], 3]);
    }
  });

  it("gives an operator the right to read both", () => {
    const { objects } = planOf([{}], { applications: { oncall: { operator: true, password: "p" } } });
    const read = new RegExp(objects.find(({ kind }) => kind === "permissions").object.read);
    assert.deepEqual(
      ["lost", "lost.expired", "orders"].map((name) => read.test(name)),
      [true, true, false],
    );
  });

  it("is one with its second queue to status, with what is between the two", () => {
    const counts = (ready, deadLetters) => ({ ready, unacknowledged: 0, deadLetters, consumers: 0 });
    const figures = new Map(Object.entries({ lost: counts(1, 20), "lost.expired": counts(300, 0) }));
    assert.deepEqual(vhostStatus(new Scope(new VhostIndex(planOf([{}]).definitions)), figures).holding, [
      { name: "lost", role: "unroutable", messages: 321 },
    ]);
  });

  it("is one with its second queue to accept", () => {
    const definitions = topology(planOf([{}]).definitions, operatorPolicy("all", ".*", { expires: 60_000 }));
    const named = (accept) => check(definitions, accept).flatMap(({ objects }) => objects.map(({ name }) => name));
    assert.deepEqual(named([]).sort(), ["lost", "lost.expired"]);
    assert.deepEqual(named([{ rule: "queue-expires", name: "lost", reason: "Judged." }]), []);
  });
});
