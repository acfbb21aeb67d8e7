// Small random topologies, dense enough that most of what routing can do happens in each.

import fc from "fast-check";
import { bind, exchange, policy, queue, topology } from "./topologies";

const EXCHANGES = ["x.a", "x.ab", "x.b", "y.a", "y.x.a"];
const QUEUES = ["q.a", "q.ab", "q.b", "r.q.a"];
const SOURCES = [...EXCHANGES, ...EXCHANGES, "amq.topic"];
const PATTERNS = ["", ".*", "x.a", "^x\\.", "^y", "a$", "^x\\.a$", "^q\\.a$", "q.a", "^(?!x)", "[xq]\\.ab?$", "^r|b$"];

const oneOf = (values) => fc.constantFrom(...values);
const sometimes = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const list = (arbitrary, minLength, maxLength = minLength) => fc.array(arbitrary, { minLength, maxLength });
const defined = (table) => Object.fromEntries(Object.entries(table).filter(([, value]) => value !== undefined));
const table = (fields) => fc.record(fields).map(defined);

const dotted = (words) => list(oneOf(words), 0, 3).map((chosen) => chosen.join("."));
const key = fc.oneof(
  { weight: 8, arbitrary: dotted(["a", "a", "b", "b", "", "*", "#"]) },
  { weight: 1, arbitrary: oneOf(QUEUES) },
);
const value = sometimes(oneOf([1, "1", true, 70_000]));
const headers = { h: value, i: value, "x-h": value };
const target = oneOf([...EXCHANGES, ...EXCHANGES, "missing", ""]);

const binding = fc.record({
  source: oneOf(SOURCES),
  destination: oneOf([...QUEUES, ...QUEUES, ...EXCHANGES]),
  key: dotted(["a", "b", "", "*", "#"]),
  conditions: table({
    ...headers,
    "x-last-death-queue": fc.option(oneOf(QUEUES), { nil: undefined, freq: 2 }),
    "x-match": oneOf([undefined, "all", "any", "all-with-x", "any-with-x"]),
  }),
});

const definitions = fc
  .record({
    exchanges: list(
      fc.tuple(
        oneOf(["direct", "topic", "topic", "fanout", "headers"]),
        table({ "alternate-exchange": sometimes(target) }),
      ),
      EXCHANGES.length,
    ),
    queues: list(
      fc.oneof(
        fc.constant({}),
        table({ "x-dead-letter-exchange": target, "x-dead-letter-routing-key": sometimes(key) }),
      ),
      QUEUES.length,
    ),
    bindings: list(binding, 8, 18),
    policies: list(
      fc.tuple(
        oneOf(PATTERNS),
        table({
          "alternate-exchange": sometimes(target),
          "dead-letter-exchange": sometimes(target),
          "dead-letter-routing-key": sometimes(key),
          "delivery-limit": oneOf([undefined, undefined, undefined, 9]),
        }),
        oneOf(["all", "all", "exchanges", "queues", "classic_queues", "quorum_queues"]),
      ),
      1,
      4,
    ),
  })
  .map(({ exchanges, queues, bindings, policies }) =>
    topology(
      ...exchanges.map(([type, settings], index) => exchange(EXCHANGES[index], type, settings)),
      ...queues.map((settings, index) => queue(QUEUES[index], settings)),
      ...bindings.map(({ source, destination, key, conditions }) => {
        const isHeaders = exchanges[EXCHANGES.indexOf(source)]?.[0] === "headers";
        return bind(
          source,
          destination,
          key,
          isHeaders ? conditions : {},
          QUEUES.includes(destination) ? "queue" : "exchange",
        );
      }),
      // No two tie, since the broker's choice would then be its own.
      ...policies.map(([pattern, definition, applyTo], index) =>
        policy(`p${index}`, pattern, { "max-length": 100_000, ...definition }, index, applyTo),
      ),
    ),
  );

const message = fc.record({
  exchange: oneOf([...SOURCES, ""]),
  key,
  headers: table({
    ...headers,
    ...Object.fromEntries(
      ["CC", "BCC"].map((name) => [
        name,
        fc.oneof({ weight: 7, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary: list(key, 1, 2) }),
      ]),
    ),
  }),
});

/** Without the bindings whose key has more than `most` `#`. */
export function withFewHashes(definitions, most: number) {
  const fits = ({ routingKey }) => routingKey.split(".").filter((word) => word === "#").length <= most;
  return { ...definitions, bindings: definitions.bindings.filter(fits) };
}

export function randomTopologies(count: number, messages: number, seed = 20_260_101) {
  return fc.sample(fc.record({ definitions, messages: list(message, messages) }), {
    numRuns: count,
    seed,
    unbiased: true,
  });
}
