import assert from "node:assert/strict";
import fc from "fast-check";
import { check, formatFinding, reviewSource, RULES } from "../../model/check";
import * as plans from "../../model/plan";
import { pauseQueue } from "../../model/rabbitmq/moves";
import { CHANGE_CASES, DELETION_CASES, DESTROY_CASE } from "../fixtures/change-cases";
import { PLAN_CASES } from "../fixtures/plan-cases";
import { RULE_CASES } from "../fixtures/rule-cases";
import { bind, exchange, operatorPolicy, policy, queue, sink, topology } from "../support/topologies";

const ours = (args) => plans.planTopology("t", args).definitions;
const summary = (findings) => findings.map(({ level, rule, name }) => `${level} ${rule} ${name}`);
const errors = (findings) => summary(findings.filter(({ level }) => level === "error"));

describe("rules", () => {
  it("find nothing in the record of a pause", () =>
    assert.deepEqual(check({ ...topology(), queues: [pauseQueue(1)] }), []));

  for (const { rule, level, name, broken, sound } of RULE_CASES) {
    const about = (definitions) =>
      check(definitions).filter(
        (finding) => finding.rule === rule && finding.objects.some((object) => object.name === name),
      );
    it(`${rule} gives a finding of level ${level} on "${name}"`, () =>
      assert.deepEqual(
        about(broken).map((finding) => finding.level),
        [level],
      ));
    it(`${rule} gives none once "${name}" is put right`, () => assert.deepEqual(about(sound), []));
  }

  it("are each tested", () => {
    const tested = [...RULE_CASES, ...PLAN_CASES, ...CHANGE_CASES, ...DELETION_CASES, DESTROY_CASE].map(
      ({ rule }) => rule,
    );
    assert.deepEqual([...new Set(tested)].sort(), RULES.map(({ id }) => id).sort());
  });
});

describe("check", () => {
  const shadowed = topology(
    sink("lost"),
    ...["a", "b", "c", "d", "e"].map((name) => exchange(name, "topic")),
    policy("catch", "^[a-e]$", { "alternate-exchange": "lost" }, 10),
    policy("ttl-all", "^.$", { "message-ttl": 1000 }, 20),
  );

  it("reports one cause once, with all that it touches", () => {
    const [finding, ...rest] = check(shadowed);
    assert.equal(
      formatFinding(finding),
      `error  policy-shadowed  exchange "a"
  Policy "ttl-all" (priority 20) outranks "catch" (priority 10), and only one applies, so unroutable messages are dropped.
  Narrow the pattern of "ttl-all", or give it apply-to "queues".
  Example: publish to "a" with key "unmatched". It is lost.
  Also: "b", "c", "d" and 1 more.`,
    );
    assert.deepEqual(finding.policies, ["ttl-all", "catch"]);
    assert.deepEqual(
      rest.filter(({ objects }) => objects.some(({ name }) => name === "a")),
      [],
    );
  });

  it("accepts by object or by policy, and names an acceptance that matches nothing", () => {
    const accept = (name, rule = "policy-shadowed") => ({ rule, name, reason: "Known." });
    const { findings, accepted, unused } = reviewSource({ definitions: shadowed }, [
      accept("a"),
      accept("z"),
      accept("a", "policy-shadow"),
    ]);
    assert.deepEqual(errors(findings), ["error policy-shadowed b"]);
    assert.deepEqual(
      accepted.map(({ name, reason }) => [name, reason]),
      [["a", "Known."]],
    );
    assert.deepEqual(unused, [
      '"z" has no finding of policy-shadowed here. Keep the acceptance only if a preview needs it.',
      'There is no rule "policy-shadow" to accept. Did you mean "policy-shadowed"?',
    ]);
    assert.deepEqual(errors(check(shadowed, [accept("ttl-all")])), []);
  });

  it("finds nothing in any topology on our defaults", () => {
    const delays = fc.array(fc.constantFrom("1s", "5s", "1m"), { minLength: 1, maxLength: 20 });
    const optional = (fields) => fc.record(fields, { requiredKeys: [] });
    const type = fc.constantFrom("direct", "topic", "fanout", "headers");
    const bindings = fc.subarray([
      { exchange: "a" },
      { exchange: "b" },
      { exchange: "amq.topic", key: "k.*" },
      { exchange: "theirs", existing: true },
    ]);
    const declaration = fc.record({
      exchanges: fc.record({
        a: fc.record({ type, redelivery: optional({ delays }) }, { requiredKeys: ["type"] }),
        b: fc.oneof(fc.record({ type, bindings: fc.subarray([{ exchange: "a" }]) }), fc.constant({ existing: true })),
      }),
      queues: fc.dictionary(fc.constantFrom("a", "p", "q"), optional({ bindings, retry: fc.record({ delays }) })),
      unroutable: optional({ prefix: fc.constantFrom("a", "p", "t") }),
    });
    // These come from the bindings: an empty key on a topic exchange, and a chain that two queues share.
    const isChosen = ({ rule, name }) =>
      rule === "topic-key-literal" || `${rule} ${name}` === "retry-duplicates a.delayed";
    fc.assert(
      fc.property(declaration, (args) =>
        assert.deepEqual(summary(check(ours(args)).filter((one) => !isChosen(one))), []),
      ),
      { seed: 5, numRuns: 150 },
    );
  });

  it("finds nothing in a component on its own", () => {
    for (const { definitions } of [
      plans.planUnroutableExchange("lost", {}),
      plans.planPrimaryExchange("x", { type: "topic" }),
      plans.planPrimaryExchange("x", { existing: true, unroutable: { exchange: "theirs", existing: true } }),
      plans.planRedeliveryChain({ exchange: "x" }),
      plans.planWorkQueue("q", { bindings: [{ exchange: "x", key: "k" }], retry: { delays: ["1s"] } }),
      plans.planWorkQueue("q", { parking: { exchange: "theirs" } }),
      plans.planWorkQueue("q", { deadLetter: { exchange: "", key: "theirs" } }),
      plans.planWorkQueue("q", { type: "stream" }),
    ]) {
      assert.deepEqual(summary(check(definitions)), []);
    }
  });

  const optOut = { type: "topic", unroutable: { enabled: false } };
  for (const [rule, args] of [
    ["unroutable-dropped", { exchanges: { x: optOut } }],
    ["dead-letter-unroutable", { exchanges: { x: { ...optOut, redelivery: {} } } }],
    [
      "alternate-drops",
      {
        exchanges: { x: { type: "topic", unroutable: { exchange: "y" } }, y: optOut },
        queues: { q: { bindings: [{ exchange: "y", key: "k" }] } },
      },
    ],
    ["rejected-dropped", { queues: { q: { parking: { enabled: false }, ttl: "1h", deliveryLimit: 3 } } }],
    ["dead-letter-lossy", { queues: { q: { type: "classic" } } }],
    ["delayed-plugin", { exchanges: { x: { type: "fanout", redelivery: { plugin: true } } } }],
    ["ttl-drops", { queues: { q: { parking: { queue: { ttl: "7d", policy: { name: "mine" } } } } } }],
    ["dead-letter-refused", { queues: { q: { parking: { queue: { maxLength: 10 } } } } }],
  ]) {
    it(`reports a choice that was spelled out, as ${rule}, with no error`, () => {
      const findings = check(ours(args));
      assert.ok(findings.some((finding) => finding.rule === rule));
      assert.deepEqual(errors(findings), []);
    });
  }

  it("tells our policy on a holding queue from someone else's, when it has the plan", () => {
    const plan = (queue) => plans.planTopology("t", { queues: { q: { parking: { queue } } } });
    const { definitions } = plan({ ttl: "7d" });
    assert.deepEqual(errors(reviewSource({ definitions, plan: plan({ ttl: "7d" }) }).findings), []);
    assert.deepEqual(errors(reviewSource({ definitions, plan: plan({}) }).findings), ["error ttl-drops q.parked"]);
  });

  it("gives no error for a managed service's catch-all policies", () => {
    const managed = topology(
      ours({
        exchanges: { x: { type: "topic", redelivery: {} } },
        queues: { q: { retry: { delays: ["1s"] }, ttl: "1h" } },
      }),
      policy("mirrored", ".*", { "ha-mode": "all", "ha-sync-mode": "automatic", "max-length": 8_000_000 }),
      policy("default", ".*", { "max-length": 8_000_000, overflow: "reject-publish" }, 1),
      operatorPolicy("operator", ".*", { "queue-version": 2 }),
      { version: "3.13.7" },
    );
    assert.deepEqual(errors(check(managed)), []);
  });

  it("follows the key that a dead letter really carries", () => {
    const retry = topology(
      exchange("main", "direct"),
      queue("q", { "x-dead-letter-exchange": "retry" }),
      bind("main", "q", "k"),
      exchange("retry", "fanout"),
      queue("wait", { "x-dead-letter-exchange": "main", "x-message-ttl": 1000 }),
      bind("retry", "wait"),
    );
    assert.deepEqual(summary(check(retry)), ["warning endless-retry q", "note dead-letter-lossy q"]);
  });

  it("keeps a name from driving the terminal", () => {
    const text = check(topology(queue("a\u001b[2J\nb\u202e")))
      .map((finding) => formatFinding(finding))
      .join("");
    assert.ok(text.includes(String.raw`queue "a\u001b[2J\nb\u202e"`));
    assert.doesNotMatch(text.replaceAll("\n  ", ""), /[\p{Cc}\u202e]/u);
  });
});
