import assert from "node:assert/strict";
import fc from "fast-check";
import { objectKey } from "../../model/change/logical-names";
import { check } from "../../model/check";
import { planTopology } from "../../model/plan";
import { planStack } from "../../model/plan/stack";
import { markerOf, traitsOf } from "../../model/rabbitmq/roles";
import { trace } from "../../model/rabbitmq/routing/trace";
import { formatDuration, parseDuration } from "../../model/util/duration";
import { DeclarationError } from "../../model/util/problems";

const SEEDED = { seed: 20261231, numRuns: 150 };
const queueNames = (args) => planTopology("shop", args).definitions.queues.map(({ name }) => name);
const waits = (retry) => queueNames({ queues: { q: { retry } } }).filter((name) => name.startsWith("q.wait"));

describe("planning", () => {
  it("reads a duration in any unit, and writes each in one way", () => {
    assert.deepEqual(
      ["1.5s", "1h30m", "60 s", "250ms", "2d"].map((text) => formatDuration(parseDuration(text))),
      ["1500ms", "90m", "1m", "250ms", "2d"],
    );
  });

  it("turns a backoff into one delay fewer than its attempts, up to the cap", () => {
    assert.deepEqual(waits({ backoff: { first: "5s", factor: 3, cap: "1m", attempts: 5 } }), [
      "q.wait.1.5s",
      "q.wait.2.15s",
      "q.wait.3.45s",
      "q.wait.4.1m",
    ]);
  });

  it("gives a queue the same arguments with or without retry and limits", () => {
    const argumentsOf = (args) => planTopology("shop", { queues: { q: args } }).outputs.queues.q.arguments;
    assert.deepEqual(argumentsOf({ retry: { delays: ["1s"] }, ttl: "1h", maxLength: 5 }), argumentsOf({}));
  });

  it("takes an empty YAML value for empty settings, and any name for a name", () => {
    assert.deepEqual(queueNames({ exchanges: null, queues: { constructor: null, toString: "" } }), [
      "constructor.parked",
      "constructor",
      "toString.parked",
      "toString",
    ]);
  });

  it("creates the unroutable queue and its binding, then the policy, then the exchange", () => {
    const { objects } = planTopology("shop", { exchanges: { "a.b": { type: "topic" } } });
    const [policy] = objects.at(-1).after;
    assert.equal(policy.object.pattern, "^a\\.b$");
    assert.deepEqual(
      policy.after.map(({ object }) => object.destination),
      ["shop.unroutable"],
    );
  });

  it("merges a stack over the shared declaration: maps by key, lists whole", () => {
    const shared = { shop: { vhost: "a", queues: { q: { ttl: "1h", retry: { delays: ["1s", "2s"] } } } } };
    const [{ args }] = planStack(
      { topologies: { shop: { queues: { q: { retry: { delays: ["3s"] } } } } } },
      shared,
    ).topologies;
    assert.deepEqual(args, { vhost: "a", queues: { q: { ttl: "1h", retry: { delays: ["3s"] } } } });
  });
});

describe("any valid declaration", () => {
  // Few names, some of them shaped like derived ones, so that collisions are common.
  const name = fc.constantFrom(
    "a",
    "b",
    "c",
    "a.b",
    "a:b",
    "a%3Ab",
    "ü (1)",
    "a.parked",
    "a.retry",
    "a.delayed",
    "a.return.1",
    "a.unprocessed",
    "shop.unroutable",
  );
  const key = fc.constantFrom("", "k", "k.l", "*", "k.#", "k:l", "#");
  const delays = fc.array(fc.constantFrom("1s", "60s", "1m", "250ms"), { minLength: 1, maxLength: 4 });
  const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
  const declaration = fc.uniqueArray(name, { minLength: 1, maxLength: 3 }).chain((exchanges) => {
    const bindings = fc.uniqueArray(fc.record({ exchange: fc.constantFrom(...exchanges), key }), {
      maxLength: 3,
      selector: (binding) => JSON.stringify(binding),
    });
    const exchange = (index) =>
      fc.record({
        type: fc.constantFrom("direct", "topic", "fanout"),
        unroutable: optional(fc.record({ by: fc.constantFrom("policy", "argument"), exchange: optional(name) })),
        redelivery: optional(fc.record({ delays, limit: fc.integer({ min: 1, max: 4 }) })),
        // From earlier exchanges only: a circle of bindings is for `check` to find.
        bindings: bindings.map((all) => all.filter((binding) => exchanges.indexOf(binding.exchange) < index)),
      });
    const queue = fc.record({
      bindings,
      retry: optional(fc.record({ delays })),
      ttl: optional(fc.constant("1h")),
      maxLength: optional(fc.constant(9)),
    });
    return fc.record({
      exchanges: fc.record(Object.fromEntries(exchanges.map((each, index) => [each, exchange(index)]))),
      queues: fc.dictionary(name, queue, { maxKeys: 3 }),
    });
  });

  function forEveryPlan(assertion) {
    fc.assert(
      fc.property(declaration, key, (args, routingKey) => {
        let plan;
        try {
          plan = planTopology("shop", args);
        } catch (error) {
          if (!(error instanceof DeclarationError)) throw error;
        }
        fc.pre(plan !== undefined);
        assertion(plan, args, routingKey);
      }),
      SEEDED,
    );
  }

  it("declares all that it was asked for, and no name twice, on the broker or in the state", () => {
    forEveryPlan(({ definitions, objects }, args) => {
      const lists = [
        ...["exchanges", "queues", "policies"].map((kind) => definitions[kind].map((object) => object.name)),
        objects.map((planned) => `shop:${objectKey(planned)}`),
      ];
      for (const names of lists) assert.equal(new Set(names).size, names.length);
      const inRole = (role) => definitions.queues.filter((queue) => markerOf(queue).role === role).length;
      const queues = Object.values(args.queues);
      assert.deepEqual(
        [inRole("work"), inRole("parked"), inRole("wait")],
        [queues.length, queues.length, queues.flatMap(({ retry }) => retry?.delays ?? []).length],
      );
      assert.equal(
        definitions.exchanges.filter((exchange) => markerOf(exchange) === undefined).length,
        Object.keys(args.exchanges).length,
      );
    });
  });

  it("plans the same whatever the order of its keys", () => {
    const reversed = (map) => Object.fromEntries(Object.entries(map).reverse());
    forEveryPlan(({ definitions }, { exchanges, queues }) => {
      assert.deepEqual(
        planTopology("shop", { queues: reversed(queues), exchanges: reversed(exchanges) }).definitions,
        definitions,
      );
    });
  });

  it("puts a message in a queue, from every exchange and for any key", () => {
    forEveryPlan(({ definitions }, _args, routingKey) => {
      for (const { name: exchange } of definitions.exchanges) {
        assert.notDeepEqual(trace(definitions, { exchange, key: routingKey }).queues, [], exchange);
      }
      assert.deepEqual(
        check(definitions).filter(({ level }) => level === "error"),
        [],
      );
    });
  });

  it("parks a rejected message after one delivery more than its delays, and any other dead letter at once", () => {
    forEveryPlan(({ definitions, outputs }, args, routingKey) => {
      const byName = new Map(definitions.queues.map((queue) => [queue.name, queue]));
      /** The one queue that takes a dead letter, and the exchange that it arrives through. */
      function die(queue, reason, through) {
        const exchange = byName.get(queue).arguments["x-dead-letter-exchange"];
        const headers = { "x-last-death-reason": reason, "x-last-death-exchange": through };
        const { queues } = trace(definitions, { exchange, key: routingKey, headers });
        assert.equal(queues.length, 1);
        return [queues[0], exchange];
      }
      for (const [work, { retry }] of Object.entries(args.queues)) {
        const waited = [];
        let [queue, through] = die(work, "rejected", "any");
        while (!traitsOf(markerOf(byName.get(queue)).role).isHolding && waited.length < 30) {
          waited.push(byName.get(queue).arguments["x-message-ttl"]);
          [queue, through] = die(queue, "expired", through);
          assert.equal(queue, work);
          for (const reason of ["expired", "delivery_limit"])
            assert.equal(die(work, reason, through)[0], outputs.queues[work].parkedQueue);
          [queue, through] = die(work, "rejected", through);
        }
        assert.deepEqual([queue, waited], [outputs.queues[work].parkedQueue, (retry?.delays ?? []).map(parseDuration)]);
      }
    });
  });
});

describe("a queue's limits policy", () => {
  const applyTo = (brokerVersion) => {
    const queues = { a: { maxBytes: 9 }, b: { type: "classic", ttl: "1h" }, c: { type: "stream", maxBytes: 9 } };
    return planTopology("shop", { brokerVersion, queues }).definitions.policies.map((policy) => policy.applyTo);
  };

  it("applies to the queue's own type, on any release that can say so", () => {
    assert.deepEqual(applyTo(undefined), ["quorum_queues", "classic_queues", "streams"]);
    assert.deepEqual(applyTo("3.11"), ["queues", "queues", "queues"]);
  });
});
