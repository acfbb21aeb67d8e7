// Every state on the way is safe: no order of a run's steps, stopped anywhere, drops a message that both ends keep.

import assert from "node:assert/strict";
import fc from "fast-check";
import { planStack } from "../../model/plan/stack";
import { Router, trace } from "../../model/rabbitmq/routing/trace";
import { DeclarationError } from "../../model/util/problems";
import { SimulatedStack } from "../support/simulated-stack";

const EXCHANGES = ["shop.orders", "shop.eu.orders", "audit"];
const KEYS = ["order.paid", "order.sent", "other"];

const oneOf = (...values) => fc.constantFrom(...values);
const optional = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const bindingsFrom = (...exchanges) =>
  fc.uniqueArray(
    oneOf(...exchanges.flatMap((exchange) => ["order.paid", "order.*", "#"].map((key) => ({ exchange, key })))),
    { maxLength: 2 },
  );

const queue = optional({
  bindings: bindingsFrom(...EXCHANGES),
  retry: oneOf({ delays: ["1s"] }, { delays: ["2s", "3s"] }, { delays: ["1s", "3s", "4s"] }),
  ttl: oneOf("1h", "2h"),
});
// With no parking, a TTL is there to drop messages.
const byPolicy = fc.tuple(queue, oneOf(true, true, false)).map(([args, enabled]) => ({
  ...args,
  ...(!enabled && { retry: undefined, ttl: undefined }),
  parking: { by: "policy", enabled },
}));
const exchange = (sources) =>
  optional({
    ...(sources.length > 0 && { bindings: bindingsFrom(...sources) }),
    unroutable: oneOf({}, { policy: { priority: 20 } }, { exchange: "lost" }, { enabled: false }),
  }).map((args) => ({ type: "topic", ...args }));
const chain = optional({
  limit: oneOf(1, 3),
  window: oneOf(1),
  delays: oneOf(["1s"], ["1s", "2s"]),
  names: oneOf({}, { waitPrefix: "later" }),
});

const declaration = fc
  .record({
    name: oneOf("shop", "shop", "store"),
    protect: fc.boolean(),
    prefix: oneOf(undefined, "shop.", "shop.eu."),
    exchanges: fc.tuple(exchange([]), exchange([EXCHANGES[0]]), exchange(EXCHANGES.slice(0, 2))),
    redelivery: fc.option(chain, { nil: undefined, freq: 2 }),
    queues: optional({ billing: queue, mail: fc.oneof(queue, byPolicy, byPolicy) }),
  })
  .map(({ name, protect, prefix, exchanges: [first, ...others], redelivery, queues }) => {
    const listed = [{ ...first, redelivery }, ...others].map((args, index) => [EXCHANGES[index], args]);
    const accept = ["removal-protected", "fallback-removed"].flatMap((rule) =>
      [...EXCHANGES, "billing", "mail", "shop.orders.delayed"].map((object) => ({
        rule,
        name: object,
        reason: "On purpose.",
      })),
    );
    return JSON.parse(
      JSON.stringify({
        [name]: { protect, unroutable: { prefix }, exchanges: Object.fromEntries(listed), queues, accept },
      }),
    );
  })
  .filter((topologies) => {
    try {
      return Boolean(planStack({ topologies }));
    } catch (error) {
      if (error instanceof DeclarationError) return false;
      throw error;
    }
  });

/** What publishers send, what consumers republish, and what is in each queue already. */
function probes({ queues, exchanges }) {
  const republished = exchanges.some(({ name }) => name === "shop.orders.delayed") ? [0, 2, 9] : [];
  return [
    ...EXCHANGES.flatMap((name) => KEYS.map((key) => [{ exchange: name, key }, undefined])),
    ...republished.map((count) => [
      { exchange: "shop.orders.delayed", key: KEYS[0], headers: { "x-delay": 1000, "redeliver-count": count } },
      "expiry",
    ]),
    ...queues
      .map(({ name }) => [{ exchange: "", key: name }, "rejection"])
      .filter(([{ key }]) => /^(billing|mail)(\.wait|$)/.test(key)),
  ];
}

/** The broker may pick either of two policies that tie, so both are tried. */
function outcomes({ definitions }, messages) {
  const under = (sign) => {
    const policies = definitions.policies.map((policy, index) => ({
      ...policy,
      priority: policy.priority + (sign * index) / 1000,
    }));
    const router = new Router({ ...definitions, policies });
    return (index) => trace(router, messages[index][0], { follow: messages[index][1] });
  };
  const [level, ...tipped] = [0, 1, -1].map(under);
  return messages.map((_, index) => {
    const traced = level(index);
    return traced.certain ? traced : (tipped.map((one) => one(index)).find((one) => !isKept(one)) ?? tipped[0](index));
  });
}

/** While the delays change, a message may be held or retried once more, and is then parked by the routes at the end. */
const isKept = ({ outcome }) => ["kept", "held", "loops"].includes(outcome);

function closure(steps, neighbours) {
  const found = new Set(steps);
  for (const step of found) for (const next of neighbours(step)) found.add(next);
  return found;
}

/** The steps that are done at each stop: each step as early as it can be, and as late, and a few orders at random. */
function* stops(steps, random) {
  const inOrder = (chosen) => steps.filter((step) => chosen.has(step));
  for (const step of steps.filter(({ title }) => title)) {
    yield inOrder(closure([step], ({ after }) => after));
    const waiting = closure([step], (one) => steps.filter(({ after }) => after.includes(one)));
    yield steps.filter((other) => !waiting.has(other));
  }
  for (const picks of random)
    yield inOrder(
      closure(
        picks.map((pick) => steps[pick % steps.length]),
        ({ after }) => after,
      ),
    );
}

/** False if either declaration is refused. */
function assertSafe(first, second, random = [], waitsFor = undefined) {
  const stack = new SimulatedStack();
  if (stack.up(first, waitsFor).errors.length > 0) return false;
  const run = stack.preview(second, waitsFor);
  if (run.errors.length > 0) return false;

  const steps = run.steps();
  const messages = probes(stack.broker.definitions);
  const ends = [stack.broker, stack.broker.after(steps)].map((broker) => outcomes(broker, messages));
  const kept = messages.filter((_, index) => ends.every((end) => end[index].outcome === "kept"));
  for (const done of stops(steps, random)) {
    for (const [index, { outcome, hops }] of outcomes(stack.broker.after(done), kept).entries()) {
      const [message] = kept[index];
      const isCopied = message.exchange === "" && hops.filter(({ end }) => end === "queued").length > 1;
      if (isKept({ outcome }) && !isCopied) continue;
      assert.fail(
        `${JSON.stringify(message)} is ${isCopied ? "copied" : outcome} after:\n${done.flatMap(({ title }) => title ?? []).join("\n")}`,
      );
    }
  }
  return true;
}

/** As release 0.1.0 ordered a run: by what a pattern says, and by a binding's ends. */
const byPlanAlone = ({ kind, object, after = [] }, { objects }) => {
  const ends =
    kind === "binding" ? [`exchange ${object.source}`, `${object.destinationType} ${object.destination}`] : [];
  return [...after, ...objects.filter(({ identity }) => ends.includes(identity))];
};

describe("every state on the way", () => {
  const picks = fc.array(fc.array(fc.nat(1000), { minLength: 2, maxLength: 6 }), { minLength: 10, maxLength: 10 });
  const seeded = { seed: 11, numRuns: 60 };

  it("keeps what both ends keep, between any two declarations", () => {
    let deployed = 0;
    fc.assert(
      fc.property(
        declaration,
        declaration,
        picks,
        (first, second, random) => void (deployed += Number(assertSafe(first, second, random))),
      ),
      seeded,
    );
    assert.ok(deployed > seeded.numRuns / 3, `only ${deployed} pairs were deployed`);
  });

  it("does not in the order of the plan alone, when a prefix is narrowed", () => {
    const withPrefix = (prefix) => ({
      shop: { unroutable: { prefix }, exchanges: { "shop.orders": { type: "topic" } } },
    });
    assert.ok(assertSafe(withPrefix("shop."), withPrefix("shop.eu.")));
    assert.throws(
      () => assertSafe(withPrefix("shop."), withPrefix("shop.eu."), [], byPlanAlone),
      /"shop.orders".* is lost after:[^]*prefix$/,
    );

    const isPrefixFault = (first, second) => {
      try {
        return assertSafe(first, second, [], byPlanAlone) && false;
      } catch (error) {
        return /is lost after:[^]*put policy \S+\.prefix$/.test(error.message);
      }
    };
    // About one pair in a hundred has it.
    const pairs = fc.sample(fc.tuple(declaration, declaration), { ...seeded, numRuns: 400 });
    assert.ok(pairs.some(([first, second]) => isPrefixFault(first, second)));
  });
});
