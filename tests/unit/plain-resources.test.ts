import assert from "node:assert/strict";
import { neededBy, plainResources, takesOver, whyReplaced } from "../../model/change/plain-resources";
import { RESOURCE_TYPES } from "../../model/change/state";
import { reviewDeletions } from "../../model/check";
import { planTopology } from "../../model/plan";
import { DELETION_CASES } from "../fixtures/change-cases";
import { SimulatedStack } from "../support/simulated-stack";

const stored = (kind, outputs, name = "mine") => {
  const type = RESOURCE_TYPES[kind];
  return { urn: `urn:pulumi:test::project::${type}::${name}`, type, outputs: { vhost: "/", ...outputs } };
};
const plain = (kind, outputs) => plainResources([stored(kind, outputs)], [])[0];
const CLASSIC = { name: "billing", settings: { durable: true, arguments: { "x-queue-type": "classic" } } };
const PAID = { source: "orders", destination: "billing", destinationType: "queue", routingKey: "paid" };
const billing = plain("queue", CLASSIC);

describe("a plain resource", () => {
  const bindings = [{ exchange: "orders", key: "paid", existing: true }];
  const args = { queues: { billing: { existing: true, bindings }, replies: { existing: true, role: "temporary" } } };
  const plan = planTopology("shop", args);

  it("is needed for what a plan declares or counts on, in its own vhost", () => {
    const needed = [billing, plain("binding", PAID), plain("vhost", { name: "/" })];
    const others = [
      plain("queue", { ...CLASSIC, vhost: "other" }),
      plain("queue", { ...CLASSIC, name: "replies" }),
      plain("binding", { ...PAID, routingKey: "refunded" }),
      plain("vhost", { name: "other" }),
      plain("user", { name: "billing" }),
    ];
    assert.deepEqual(neededBy(plan, "/", [...needed, ...others]), needed);
    assert.deepEqual(
      needed.map((one) => takesOver(plan, one)),
      [false, true, false],
    );
  });

  it("is no longer one once a run has let go of it", () =>
    assert.deepEqual(plainResources([stored("queue", CLASSIC, "released:mine")], []), []));

  for (const { rule, edits } of DELETION_CASES) {
    it(`gives ${rule}, with the depth, unless that is accepted`, () => {
      const deletions = [{ ...billing, edits, depths: [{ name: "billing", messages: 1200 }] }];
      const [finding, ...rest] = reviewDeletions(plan, deletions);
      assert.deepEqual([finding.rule, rest], [rule, []]);
      assert.match(finding.message, /resource "mine".*"billing" holds 1,200 messages\.$/);
      const accepting = planTopology("shop", { ...args, accept: [{ rule, name: "billing", reason: "On purpose." }] });
      assert.deepEqual(reviewDeletions(accepting, deletions), []);
    });
  }

  it("is replaced by the edits that the provider cannot make in place, unless they are ignored", () => {
    const transient = { ...CLASSIC, settings: { ...CLASSIC.settings, durable: undefined } };
    const asJson = { ...CLASSIC, settings: { durable: true, argumentsJson: '{"x-queue-type":"classic"}' } };
    for (const [inputs, ignored, expected] of [
      [CLASSIC, [], []],
      [{ name: "billing", settings: { durable: true } }, [], []],
      [{ ...CLASSIC, name: undefined }, [], []],
      [{ ...CLASSIC, name: "invoices" }, [], ['it would be the queue "invoices"']],
      [{ ...CLASSIC, vhost: "other" }, [], ['it would be in vhost "other"']],
      [asJson, [], ["it would change between arguments and argumentsJson"]],
      [transient, ['settings.arguments["x"]'], ["today durable is true, not false"]],
      ...["*", "settings", "settings.durable"].map((path) => [transient, [path], []]),
    ])
      assert.deepEqual(whyReplaced(billing, inputs, ignored), expected);
  });

  it("is named by name-taken, which tells the user to keep it", () => {
    const stack = new SimulatedStack();
    stack.broker.put(billing.content);
    stack.plain.set(billing.identity, "mine");
    const { fix } = stack
      .preview({ shop: { queues: { billing: {} } } })
      .findings.find(({ rule }) => rule === "name-taken");
    assert.equal(
      fix,
      `Set existing: true to refer to it and keep the resource "mine" in the program, or choose another name. To make it this stack's own, take that resource out of the program.`,
    );
  });
});
