import assert from "node:assert/strict";
import { planTopology, planWorkQueue } from "../../model/plan";
import { formatTrace } from "../../model/rabbitmq/routing/format";
import { compilePattern } from "../../model/rabbitmq/routing/pattern";
import { Policies } from "../../model/rabbitmq/routing/policies";
import { Router, trace } from "../../model/rabbitmq/routing/trace";
import { bind, exchange, link, operatorPolicy, policy, queue, quorum, sink, topology } from "../support/topologies";

const shop = planTopology("shop", {
  exchanges: { orders: { type: "topic", redelivery: { limit: 2 } } },
  queues: { billing: { bindings: [{ exchange: "orders", key: "order.*" }], retry: { delays: ["5s", "1m"] } } },
}).definitions;
const paid = { exchange: "orders", key: "order.paid" };
const toX = { exchange: "x", key: "k" };
const stays = ({ hops }) => hops.filter(({ kind }) => kind === "queue").map(({ name }) => name);

describe("trace", () => {
  it("prints each hop with what decided it", () => {
    const router = new Router(shop);
    assert.equal(
      formatTrace(router.index, trace(router, { exchange: "orders", key: "mistyped" })),
      `exchange "orders" (topic)
  → exchange "shop.unroutable" (fanout) as the alternate exchange, set by policy "orders.unroutable"
    → queue "shop.unroutable" by a binding, which takes any key

Kept in "shop.unroutable".`,
    );
  });

  it("tells a binding from an alternate exchange, further down too", () => {
    const router = new Router(
      topology(sink("x"), exchange("y", "direct", { "alternate-exchange": "lost" }), link("x", "y"), sink("lost")),
    );
    const { queues, bound } = router.route(toX);
    assert.deepEqual({ queues, bound }, { queues: ["lost", "x"], bound: ["x"] });
  });

  it("follows rejections through each wait to the parked queue, or straight there before 3.13", () => {
    const result = trace(shop, paid, { follow: "rejection" });
    assert.deepEqual(stays(result), [
      "billing",
      "billing.wait.1.5s",
      "billing",
      "billing.wait.2.1m",
      "billing",
      "billing.parked",
    ]);
    assert.deepEqual([result.queues, result.endsIn, result.outcome], [["billing"], ["billing.parked"], "kept"]);
    assert.deepEqual(stays(trace({ ...shop, version: "3.10.8" }, paid, { follow: "rejection" })), [
      "billing",
      "billing.parked",
    ]);
  });

  it("follows a redelivery chain by its count", () => {
    const endsIn = (count) =>
      trace(shop, { ...paid, exchange: "orders.delayed", headers: { "redeliver-count": count } }, { follow: "expiry" })
        .endsIn;
    assert.deepEqual([1, 2, "2"].map(endsIn), [["billing"], ["orders.unprocessed"], ["orders.unprocessed"]]);
  });

  it("follows a rejection after a chain's delay, whether the queue parks by argument or by policy", () => {
    for (const by of ["argument", "policy"]) {
      const { definitions } = planTopology("shop", {
        exchanges: { jobs: { type: "fanout", redelivery: {} } },
        queues: { mail: { bindings: [{ exchange: "jobs" }], parking: { by } } },
      });
      const retry = { exchange: "jobs.delayed", key: "k", headers: { "redeliver-count": 1 } };
      assert.deepEqual(trace(definitions, retry, { follow: "rejection" }).endsIn, ["mail.parked"], by);
    }
  });

  const itself = { "x-dead-letter-exchange": "x", "x-message-ttl": 1 };
  const lossless = { "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish" };
  const fanoutTo = (declared) => [exchange("x", "fanout"), declared, bind("x", "q")];
  const catchAll = (name, target, pattern = "x") => policy(name, pattern, { "alternate-exchange": target });
  for (const [what, outcome, parts, follow] of [
    ["a missing exchange", "refused", []],
    ["an internal exchange", "refused", [exchange("x", "fanout", {}, { internal: true })]],
    [
      "an argument that beats a policy",
      "lost",
      [exchange("x", "direct", { "alternate-exchange": "typo" }), sink("a"), catchAll("p", "a")],
    ],
    ["a rejection with nowhere to go", "lost", fanoutTo(queue("q")), "rejection"],
    ["a cycle", "lost", fanoutTo(queue("q", itself)), "expiry"],
    ["a cycle under at-least-once", "held", fanoutTo(quorum("q", { ...itself, ...lossless })), "expiry"],
    ["a cycle with a rejection", "loops", fanoutTo(queue("q", itself)), "rejection"],
    ["a plugin's type", "unknown", [exchange("x", "x-random")]],
    ["a tie", "unknown", [exchange("x", "direct"), sink("a"), sink("b"), catchAll("p", "a"), catchAll("q", "b")]],
    ["a tie that agrees", "kept", [exchange("x", "direct"), sink("a"), catchAll("p", "a"), catchAll("q", "a")]],
    ["a backreference", "unknown", [exchange("x", "direct"), sink("a"), catchAll("p", "a", "(x)\\1?")]],
    [
      "someone else's exchange",
      "unknown",
      [planWorkQueue("q", { bindings: [{ exchange: "x", key: "k" }] }).definitions],
    ],
  ]) {
    it(`says ${outcome} for ${what}`, () => assert.equal(trace(topology(...parts), toX, { follow }).outcome, outcome));
  }

  it("ends on a topic pattern of many wildcards, and on dead letters that multiply", () => {
    const wild = topology(exchange("x", "topic"), queue("q"), bind("x", "q", `${"#.".repeat(100)}z`));
    assert.deepEqual(trace(wild, { exchange: "x", key: "a.".repeat(100) }).queues, []);
    const names = Array.from({ length: 30 }, (_, index) => `q${index}`);
    const storm = topology(exchange("x", "fanout"), ...names.flatMap((name) => [queue(name, itself), bind("x", name)]));
    assert.equal(trace(storm, toX, { follow: "expiry" }).certain, false);
  });
});

describe("a policy's pattern", () => {
  for (const [pattern, name, expected] of [
    ["oro.default", "oro.default.delayed", true],
    ["^ab?c", "ac", true],
    ["^a|b", "b", true],
    ["^(?!amq\\.).*", "amq.gen", false],
    ["^(?!amq\\.).*", "orders", true],
    ["^.$", "é", false],
    ["^(a+)+$", `${"a".repeat(200)}b`, false],
    ["^\\w+$", "é", undefined],
    ["a{,2}", "a", undefined],
    ["\\v", "a", undefined],
    ["(a{1000}){1000}", "a", undefined],
    ["^jobs\\.(?<!x)", "orders", false],
    ["a".repeat(3000), "a", undefined],
  ]) {
    it(`${pattern.slice(0, 20)} on ${name.slice(0, 20)} gives ${expected}`, () =>
      assert.equal(compilePattern(pattern)(name), expected));
  }
});

describe("settings", () => {
  const policies = new Policies(
    topology(
      policy("low", "^q$", { expires: 1 }, 1),
      policy("high", "q", { "message-ttl": 5, overflow: "drop-head" }, 2),
      policy("streams", "q", { "max-age": "1h" }, 3),
      operatorPolicy("cap", ".*", { "message-ttl": 9, "max-length": 3 }),
    ),
  );
  const of = (type) =>
    policies.settings({
      kind: "queue",
      name: "q",
      type,
      arguments: { "x-max-length": 4, "x-overflow": "reject-publish" },
    });

  it("rank the policies that the queue's type supports, and merge none", () => {
    assert.deepEqual(
      of("quorum").matches.map((match) => match.policy.name),
      ["high", "low"],
    );
    assert.equal(of("quorum").get("expires").value, undefined);
  });

  it("take the lowest limit", () => {
    assert.deepEqual(
      ["message-ttl", "max-length"].map((key) => of("classic").get(key).from),
      ["policy", "operator policy"],
    );
  });

  it("take overflow from a quorum queue's policy, and from a classic queue's argument", () => {
    assert.deepEqual(
      ["quorum", "classic"].map((type) => of(type).get("overflow").value),
      ["drop-head", "reject-publish"],
    );
  });
});
