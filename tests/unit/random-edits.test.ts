import assert from "node:assert/strict";
import { Dice } from "../../bench/edits/dice";
import { changesBy, deletionsBy, differences, endingOf } from "../../bench/edits/judge";
import { EDIT_KINDS } from "../../bench/edits/kinds";
import { firstLayout, topologiesOf } from "../../bench/edits/layout";
import { planTopology } from "../../model/plan";
import { planStack } from "../../model/plan/stack";

describe("the random edits of a fault test", () => {
  it("each change a declaration into another that is valid", () => {
    const unused = new Set(EDIT_KINDS.map(({ name }) => name));
    for (let seed = 0; seed < 8; seed++) {
      for (const { name, apply } of EDIT_KINDS) {
        const dice = new Dice(`${seed} ${name}`);
        const layout = firstLayout(dice);
        if (name === "take back") layout.queues[0].args.existing = true;
        const before = JSON.stringify(topologiesOf(layout, "shop"));
        apply(layout, dice);
        const topologies = topologiesOf(layout, "shop");
        planStack({ topologies });
        if (JSON.stringify(topologies) !== before) unused.delete(name);
      }
    }
    assert.deepEqual([...unused], []);
  });

  it("tell a refusal from a failure", () => {
    const ending = (status, output) => endingOf({ status, output });
    assert.equal(
      ending(255, '  error: It could lose messages:\n\n    error  name-taken  queue "billing"\n'),
      "refused",
    );
    assert.equal(ending(255, "  error: resource cannot be deleted because it is protected"), "failed");
    assert.equal(ending(null, ""), "killed");
  });

  it("see a change to the broker or the state, even one that was undone", () => {
    const before = { broker: ["queue a"], state: ["resource a"] };
    const writes = ["204 DELETE queues/v/a", "201 PUT queues/v/a"];
    assert.deepEqual(changesBy({ writes: [], before, after: before }), []);
    assert.deepEqual(changesBy({ writes: [], before, after: { broker: [], state: ["resource a", "resource b"] } }), [
      "The broker had: queue a",
      "The state has: resource b",
    ]);
    assert.equal(changesBy({ writes, before, after: before }).length, 2);
    assert.deepEqual(deletionsBy({ writes }), ["It deleted: 204 DELETE queues/v/a"]);
  });

  it("see a binding that is missing, and one that is left over", () => {
    const [planned, live] = ["new", "old"].map(
      (key) =>
        planTopology("shop", {
          exchanges: { orders: { type: "topic" } },
          queues: { billing: { bindings: [{ exchange: "orders", key }] } },
        }).definitions,
    );
    const lacking = 'The broker lacks the binding ["orders","queue","billing","new",{}]';
    assert.deepEqual(differences(planned, planned), []);
    assert.deepEqual(differences(planned, live), [
      lacking,
      'The broker still has the binding ["orders","queue","billing","old",{}]',
    ]);
  });
});
