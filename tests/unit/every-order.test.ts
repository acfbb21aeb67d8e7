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

const HOMES = [...EXCHANGES, "billing", "mail"];
const accept = ["removal-protected", "fallback-removed"].flatMap((rule) =>
  [...HOMES, "shop.orders.delayed"].map((name) => ({ rule, name, reason: "On purpose." })),
);

/** One or two topologies. `homes` says which has each exchange and queue. */
const declaration = fc
  .record({
    names: oneOf(["shop", "team"], ["shop", "team"], ["store", "team"], ["team", "shop"]),
    homes: fc.oneof(fc.constant([]), fc.array(oneOf(0, 1), { minLength: HOMES.length, maxLength: HOMES.length })),
    protect: fc.boolean(),
    prefixes: fc.tuple(oneOf(undefined, "shop.", "shop.eu."), oneOf(undefined, undefined, "shop.o", "aud")),
    exchanges: fc.tuple(exchange([]), exchange([EXCHANGES[0]]), exchange(EXCHANGES.slice(0, 2))),
    redelivery: fc.option(chain, { nil: undefined, freq: 2 }),
    queues: optional({ billing: queue, mail: fc.oneof(queue, byPolicy, byPolicy) }),
  })
  .map(({ names, homes, protect, prefixes, exchanges: [first, ...others], redelivery, queues }) => {
    const listed = [{ ...first, redelivery }, ...others].map((args, index) => [EXCHANGES[index], args]);
    const topologies = names.slice(0, homes.length > 0 ? 2 : 1).map((name, home) => {
      const isHere = (object) => (homes[HOMES.indexOf(object)] ?? 0) === home;
      const referring = (binding) => ({ ...binding, ...(!isHere(binding.exchange) && { existing: true }) });
      const own = (entries) =>
        Object.fromEntries(
          entries
            .filter(([object]) => isHere(object))
            .map(([object, args]) => [object, { ...args, bindings: args.bindings?.map(referring) }]),
        );
      const unroutable = { prefix: prefixes[home] };
      return [name, { protect, unroutable, exchanges: own(listed), queues: own(Object.entries(queues)), accept }];
    });
    return JSON.parse(JSON.stringify(Object.fromEntries(topologies)));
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
function assertSafe(first, second, random = [], alter = (steps) => steps) {
  const stack = new SimulatedStack();
  if (stack.up(first).errors.length > 0) return false;
  const run = stack.preview(second);
  if (run.errors.length > 0) return false;

  const steps = alter(run.steps());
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
  stack.up(second);
  assert.deepEqual(stack.preview(second).steps(), [], "The next run has more to do.");
  return true;
}

describe("every state on the way", () => {
  const picks = fc.array(fc.array(fc.nat(1000), { minLength: 2, maxLength: 6 }), { minLength: 10, maxLength: 10 });
  const seeded = { seed: 11, numRuns: 150 };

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
    assert.ok(deployed > seeded.numRuns / 4, `only ${deployed} pairs were deployed`);
  });

  it("does not if the steps wait for nothing, when an exchange moves away from under a prefix", () => {
    const orders = { "shop.orders": { type: "topic" } };
    const before = { shop: { unroutable: { prefix: "shop." }, exchanges: orders } };
    const after = { shop: { unroutable: { prefix: "shop.eu." } }, team: { exchanges: orders } };
    assert.ok(assertSafe(before, after));
    assert.throws(
      () => assertSafe(before, after, [], (steps) => steps.map((step) => ({ ...step, after: [] }))),
      /"shop.orders".* is lost after:/,
    );
  });
});
