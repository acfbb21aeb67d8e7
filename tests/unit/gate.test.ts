import assert from "node:assert/strict";
import fc from "fast-check";
import { planTopology } from "../../model/plan";
import { Router } from "../../model/rabbitmq/routing/router";
import { SimulatedStack } from "../support/simulated-stack";

const CONTROL = "jobs.redelivery.control";
const HEADERS = ["redeliver-count", "tries"];
const COUNTS = [...Array(12).keys()].flatMap((count) => [count, String(count)]);
const MESSAGES = [{}, ...HEADERS.flatMap((name) => [...COUNTS, 2.5, 500].map((count) => ({ [name]: count })))];

const declaring = (redelivery) => ({
  exchanges: { jobs: { type: "fanout", redelivery } },
  queues: { worker: { bindings: [{ exchange: "jobs" }], parking: { enabled: false } } },
});
const planOf = (redelivery) => planTopology("shop", declaring(redelivery));

function endsOf({ definitions }, messages = MESSAGES) {
  const router = new Router(definitions);
  return messages.map((headers) => router.route({ exchange: CONTROL, key: "", headers }).queues.join(" and "));
}

/** Each state of one order of a run's steps. `choices` picks among those that are ready. */
function* statesOf(stack, redelivery, choices: number[], waitsFor) {
  const pending = new Set(stack.preview({ shop: declaring(redelivery) }).steps());
  const broker = stack.broker.after([]);
  for (let turn = 0; pending.size > 0; turn++) {
    const ready = [...pending].filter((step) => !waitsFor(step).some((earlier) => pending.has(earlier)));
    const next = ready[choices[turn % choices.length] % ready.length];
    pending.delete(next);
    if (broker.take([next]) && next.title) yield broker;
  }
}

describe("a chain's gate", () => {
  it("passes the counts below the limit, but for the extra ones, and stops all else", () => {
    const counts = [0, 1, "1", 2, 3, 50, -1, 1.5, "one"].map((count) => ({ "redeliver-count": count }));
    const passed = (args) =>
      endsOf(planOf({ limit: 3, extraCounts: [2], ...args }), [...counts, {}]).map((end) => Number(end === "worker"));
    assert.deepEqual(passed({}), [1, 1, 1, 0, 0, 0, 0, 0, 0, 0]);
    assert.deepEqual(passed({ uncounted: true }), [1, 1, 1, 0, 0, 1, 1, 1, 1, 1]);
  });

  it("is not needed for a high limit with uncounted", () => {
    assert.equal(
      planOf({ limit: 1_000_000, uncounted: true }).objects.length,
      planOf({ uncounted: true }).objects.length,
    );
  });

  const chain = fc
    .record({
      limit: fc.integer({ min: 1, max: 8 }),
      window: fc.integer({ min: 1, max: 3 }),
      extraCounts: fc.subarray([0, 2, 11]),
      countHeader: fc.constantFrom(HEADERS[0], ...HEADERS),
      gate: fc.constantFrom({}, {}, { uncounted: true }, { names: { gate: "door" } }),
    })
    .map(({ gate, ...args }) => ({ ...args, ...gate }));
  const everyState = (waitsFor) =>
    fc.property(fc.tuple(chain, chain, chain), fc.array(fc.nat(99), { minLength: 9 }), ([first, ...edits], choices) => {
      const stack = new SimulatedStack();
      stack.up({ shop: declaring(first) });
      for (const edit of edits) {
        for (const state of statesOf(stack, edit, choices, waitsFor))
          assert.deepEqual(
            endsOf(state).filter((end) => end !== "worker" && end !== "jobs.unprocessed"),
            [],
          );
        assert.deepEqual(stack.up({ shop: declaring(edit) }).errors, []);
      }
    });
  const RUNS = { seed: 20261231, numRuns: 50, endOnFailure: true };

  it("sends each message to exactly one queue, in every state of two edits", () => {
    fc.assert(
      everyState(({ after }) => after),
      RUNS,
    );
  });

  it("would copy a message if a new route did not wait for a stale one to go", () => {
    const { errorInstance } = fc.check(
      everyState(({ after }) => after.filter(({ why }) => why !== "stale")),
      RUNS,
    );
    assert.ok(errorInstance.actual.includes("jobs.unprocessed and worker"));
  });
});
