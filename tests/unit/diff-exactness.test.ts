// The comparison against brute force: every message over a small alphabet, routed through both sides.

import assert from "node:assert/strict";
import fc from "fast-check";
import { compareVhosts } from "../../model/change/diff";
import { Budget } from "../../model/util/budget";
import { compareRoutes } from "../../model/change/diff/routes";
import { Sides } from "../../model/change/diff/sides";
import { MATCHERS } from "../../model/rabbitmq/routing/matchers";
import { Router } from "../../model/rabbitmq/routing/router";
import { bind, exchange, queue, topology } from "../support/topologies";

const EXCHANGES = ["x", "y", "z"];
const QUEUES = ["p", "q", "r"];
const RUNS = 150;

const oneOf = (values) => fc.constantFrom(...values);
const defined = (table) => Object.fromEntries(Object.entries(table).filter(([, value]) => value !== undefined));

/** Pairs of vhosts that share most of their parts. Each part is on one side, on the other, or on both. */
function pairs(types: string[], words: string[], longest: number, conditions) {
  const settings = fc.record({ type: oneOf(types), alternate: oneOf([undefined, ...EXCHANGES]) });
  const other = fc.oneof({ weight: 6, arbitrary: fc.constant("same") }, settings, fc.constant("absent"));
  const binding = fc.record({
    source: oneOf(EXCHANGES),
    destination: oneOf([...QUEUES, ...EXCHANGES]),
    key: fc.array(oneOf(words), { maxLength: longest }).map((chosen) => chosen.join(".")),
    table: conditions,
    sides: oneOf([[0, 1], [0, 1], [0, 1], [0, 1], [0], [1]]),
  });
  const arbitrary = fc.record({
    exchanges: fc.array(fc.tuple(settings, other), { minLength: 3, maxLength: 3 }),
    bindings: fc.array(binding, { minLength: 3, maxLength: 10 }),
  });
  return fc.sample(arbitrary, { numRuns: RUNS, seed: 11, unbiased: true }).map(({ exchanges, bindings }, run) => {
    const sides = [0, 1].map((side) =>
      topology(
        ...QUEUES.map((name) => queue(name)),
        ...exchanges.flatMap(([first, second], index) => {
          const chosen = side === 0 || second === "same" ? first : second;
          if (chosen === "absent") return [];
          return exchange(EXCHANGES[index], chosen.type, defined({ "alternate-exchange": chosen.alternate }));
        }),
        ...bindings
          .filter(({ sides }) => sides.includes(side))
          .map(({ source, destination, key, table }) =>
            bind(source, destination, key, table, QUEUES.includes(destination) ? "queue" : "exchange"),
          ),
      ),
    );
    return run % 2 === 0 ? sides : sides.toReversed();
  });
}

function keysOf(words: string[], longest: number): string[] {
  const levels = [[[]]];
  while (levels.length <= longest) levels.push(levels.at(-1).flatMap((start) => words.map((word) => [...start, word])));
  return [...new Set(levels.flat().map((key) => key.join(".")))];
}

/** By the router's own matchers, which share nothing with the comparison's. */
function selects({ key, pattern, headers = {} }, message): boolean {
  const matches = (type, routingKey, table) =>
    MATCHERS.get(type)([{ routingKey, arguments: table }])([message.key], message.headers).flat().length > 0;
  const byKey = pattern === undefined ? key === message.key : matches("topic", pattern, {});
  return byKey && matches("headers", "", { ...headers, "x-match": "all-with-x" });
}

const only = (own, other) => own.filter((name) => !other.includes(name));

/** What a change of route amounts to: each queue that loses it or gains it, and whether it is dropped. */
const effectsOf = ({ before, after }) => [
  ...only(before, after).map((name) => `-${name}`),
  ...only(after, before).map((name) => `+${name}`),
  ...(before.length > 0 && after.length === 0 ? ["dropped"] : []),
];

function holdToBruteForce(cases, keys: string[], tables: object[]): void {
  let differing = 0;
  for (const [before, after] of cases) {
    const routers = [new Router(before), new Router(after)];
    const route = (message) => ({ before: routers[0].route(message).queues, after: routers[1].route(message).queues });
    const { changes, doubts } = compareVhosts({ definitions: before }, { definitions: after });
    // What a vhost too large for the details gets.
    const plain = compareRoutes(new Sides(before, after), new Budget(0, 0)).changes;
    const fail = (what, about) => assert.fail(`${what}: ${JSON.stringify({ about, changes, before, after })}`);
    assert.deepEqual(doubts, []);
    if (changes.length > 0) differing++;

    for (const change of [...changes, ...plain]) {
      assert.deepEqual(route(change), { before: change.before, after: change.after });
      assert.notDeepEqual(change.before, change.after);
    }
    const messages = EXCHANGES.flatMap((name) =>
      keys.flatMap((key) => tables.map((headers) => ({ exchange: name, key, headers }))),
    );
    for (const message of messages) {
      const found = route(message);
      const effects = effectsOf(found);
      const about = (list) =>
        list.filter(({ exchange, scope }) => exchange === message.exchange && selects(scope, message));
      const [near, plainlyNear] = [about(changes), effects.length > 0 ? about(plain) : []];

      for (const effect of effects) {
        if (!plainlyNear.some((change) => effectsOf(change).includes(effect))) fail(`Missed ${effect}`, message);
      }
      const isListed = near.some(({ before, after }) => JSON.stringify({ before, after }) === JSON.stringify(found));
      if (effects.length > 0 && !isListed) fail("Missed these queues", { message, found });
      for (const change of near) {
        const isClaimed = !change.scope.inPart && !change.scope.except?.some((part) => selects(part, message));
        if (isClaimed && effectsOf(change).join() !== effects.join()) fail("Claimed too much", { message, change });
      }
    }
  }
  assert.ok(differing > cases.length / 2 && differing < cases.length, `${differing} pairs differ`);
}

describe("comparing routes", () => {
  it("finds what brute force finds, through wildcards, direct keys, exchanges and alternate exchanges", () => {
    const cases = pairs(
      ["topic", "topic", "topic", "direct", "fanout"],
      ["a", "b", "*", "*", "#", "#"],
      3,
      fc.constant({}),
    );
    holdToBruteForce(cases, keysOf(["a", "b", "c"], 5), [{}]);
  });

  it("finds what brute force finds, with empty words and with wildcards as plain words", () => {
    const cases = pairs(["topic", "topic", "direct"], ["other", "", "*", "#"], 2, fc.constant({}));
    holdToBruteForce(cases, keysOf(["other", "", "*", "#", "c"], 3), [{}]);
  });

  it("finds what brute force finds, with headers", () => {
    const value = oneOf([undefined, undefined, 1, "1", null]);
    const conditions = fc.record({
      h: value,
      "x-i": value,
      "x-match": oneOf(["all", "any", "all-with-x", "any-with-x"]),
    });
    const cases = pairs(["headers", "headers", "topic"], ["a", "*", "#"], 2, conditions.map(defined));
    const values = [undefined, 1, "1", 2];
    const tables = values.flatMap((h) => values.map((i) => defined({ h, "x-i": i })));
    holdToBruteForce(cases, keysOf(["a", "c"], 3), tables);
  });
});
