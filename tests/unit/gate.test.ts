import assert from "node:assert/strict";
import fc from "fast-check";
import { objectKey } from "../../model/change/logical-names";
import { planTopology } from "../../model/plan";
import { definitionsOf } from "../../model/plan/planner";
import { Router } from "../../model/rabbitmq/routing/router";

const CONTROL = "jobs.redelivery.control";
const HEADERS = ["redeliver-count", "tries"];
const COUNTS = [...Array(12).keys()].flatMap((count) => [count, String(count)]);
const MESSAGES = [{}, ...HEADERS.flatMap((name) => [...COUNTS, 2.5, 500].map((count) => ({ [name]: count })))];

const planOf = (redelivery) =>
  planTopology("shop", {
    exchanges: { jobs: { type: "fanout", redelivery } },
    queues: { worker: { bindings: [{ exchange: "jobs" }], parking: { enabled: false } } },
  }).objects;

function endsOf(objects, messages = MESSAGES) {
  const router = new Router(definitionsOf("/", objects, []));
  return messages.map((headers) => router.route({ exchange: CONTROL, key: "", headers }).queues.join(" and "));
}

/** Each state of one order in which Pulumi may apply an edit. `choices` picks among the steps that are ready. */
function* statesBetween(before, after, choices: number[], nameOf) {
  const live = new Map(before.map((planned) => [nameOf(planned), planned]));
  const waitsFor = ({ kind, object, after = [] }) => [
    ...after.map(({ identity }) => identity),
    ...(kind === "binding" ? [`exchange ${object.source}`, `${object.destinationType} ${object.destination}`] : []),
  ];
  let turn = 0;
  const pick = (ready) => ready[choices[turn++ % choices.length] % ready.length];

  const pending = new Map(after.map((planned) => [planned.identity, planned]));
  while (pending.size > 0) {
    const next = pick([...pending.values()].filter((one) => !waitsFor(one).some((other) => pending.has(other))));
    const old = live.get(nameOf(next));
    if (old !== undefined && old.identity !== next.identity) live.delete(nameOf(next));
    else {
      live.set(nameOf(next), next);
      pending.delete(next.identity);
    }
    if (old?.identity !== next.identity) yield [...live.values()];
  }
  const unplanned = new Set([...live.values()].filter((planned) => !after.includes(planned)));
  while (unplanned.size > 0) {
    const needed = new Set([...unplanned].flatMap(waitsFor));
    const next = pick([...unplanned].filter(({ identity }) => !needed.has(identity)));
    unplanned.delete(next);
    live.delete(nameOf(next));
    yield [...live.values()];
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
    assert.equal(planOf({ limit: 1_000_000, uncounted: true }).length, planOf({ uncounted: true }).length);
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
  const everyState = (nameOf) =>
    fc.property(chain, chain, fc.array(fc.nat(99), { minLength: 9 }), (before, after, choices) => {
      for (const state of statesBetween(planOf(before), planOf(after), choices, nameOf)) {
        assert.deepEqual(
          endsOf(state).filter((end) => end !== "worker" && end !== "jobs.unprocessed"),
          [],
        );
      }
    });
  const RUNS = { seed: 20261231, numRuns: 100, endOnFailure: true };

  it("sends each message to exactly one queue, in every state of an edit", () => {
    fc.assert(everyState(objectKey), RUNS);
  });

  it("would copy a message if its bindings had logical names of their own", () => {
    const { errorInstance } = fc.check(
      everyState((planned) => objectKey({ ...planned, namedAs: undefined })),
      RUNS,
    );
    assert.ok(errorInstance.actual.includes("jobs.unprocessed and worker"));
  });
});
