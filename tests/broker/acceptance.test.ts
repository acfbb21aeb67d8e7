// Holds the tables of keys, arguments and capabilities to the broker, and `check` with them.

import assert from "node:assert/strict";
import fc from "fast-check";
import { Management } from "../../client/management";
import { check } from "../../model/check";
import { planTopology } from "../../model/plan";
import { objectsOf } from "../../model/plan/combine";
import { APPLY_TO, QUEUE_TYPES } from "../../model/rabbitmq/definitions";
import { keyTraits, POLICY_KEY_NAMES, unsupportedKey } from "../../model/rabbitmq/policy-keys";
import { QUEUE_ARGUMENTS } from "../../model/rabbitmq/queue-arguments";
import { valueRuleOf } from "../../model/rabbitmq/values";
import { skip, Vhost } from "../support/broker";
import { declarations } from "../support/random-declaration";
import { bind, exchange, operatorPolicy, policy, queue, topology } from "../support/topologies";

const VALUES = [
  -1,
  0,
  1,
  2,
  20,
  256,
  1.5,
  "2",
  true,
  "7D",
  "lazy",
  "all",
  "random",
  "balanced",
  "min-masters",
  "automatic",
  "always",
  "disabled",
  "at-least-once",
  "reject-publish",
];
/** 3.13 never answers a policy whose locator is a float. */
const valuesFor = (key) => VALUES.filter((value) => key !== "queue-master-locator" || value !== 1.5);
/** A plugin that is not enabled decides whether these are known. */
const isPluginKey = (key) => keyTraits(key).plugin !== undefined;

describe("what the broker accepts", () => {
  let vhost: Vhost, version: string;
  beforeEach(async () => {
    vhost = await Vhost.create();
    version = (await vhost.broker.management.get(["overview"])).rabbitmq_version;
  });
  afterEach(() => vhost.remove());

  const isAccepted = (call) =>
    call.then(
      () => true,
      // Some values crash the request on 3.13.
      (error) => (/with (400|500)/.test(error.message) ? false : Promise.reject(error)),
    );
  /** Judged as a declaration is, with no allowance for what a plugin or a setting could permit. */
  function passes(definitions) {
    const plan = { definitions: { ...definitions, version }, objects: [], accept: [], createVhost: false };
    return !check(plan).some(({ rule, level }) => rule === "broker-refuses" && level === "error");
  }
  const putPolicy = (kind, { name, applyTo, ...rest }) =>
    vhost.api("PUT", kind, [name], { ...rest, "apply-to": applyTo });

  async function assertAgrees(cases, create) {
    const disagreements = [];
    const answers = new Set();
    for (const part of cases) {
      const accepted = await isAccepted(create(part));
      answers.add(accepted);
      if (accepted !== passes(topology(part)))
        disagreements.push(
          `${accepted ? "accepts" : "refuses"} ${JSON.stringify(Object.values(part).flat().at(-1)).slice(0, 200)}`,
        );
    }
    assert.deepEqual(disagreements, []);
    assert.equal(answers.size, 2);
  }

  it("is what check passes, for every key of a policy", () => {
    const keys = [...POLICY_KEY_NAMES.filter((key) => !isPluginKey(key)), "x-message-ttl"];
    const definitions = [
      ...keys.flatMap((key) => valuesFor(key).map((value) => ({ [key]: value }))),
      ...keys
        .filter((key) => key.startsWith("ha-"))
        .flatMap((key) => VALUES.map((value) => ({ "ha-mode": "all", [key]: value }))),
      ...[0, 2, "2"].map((count) => ({ "ha-mode": "exactly", "ha-params": count })),
      ...[1, 9].map((max) => ({ "delayed-retry-type": "all", "delayed-retry-min": 5, "delayed-retry-max": max })),
      {},
    ];
    const patterns = [
      "*.a",
      "(a",
      "a)",
      "[a",
      "a\\",
      "a++",
      "[\\w-.]",
      "[\\w.-]",
      "[a-\\d]",
      "[z-a]",
      "[a-c-\\d]",
      "[]-a]",
      "\\[z-a]",
      "(?<=a+)b",
      "(?<=[a+])b+",
      "(?<!a)b",
      "(a)\\1",
      "(?#(x)a",
      "a".repeat(1024),
      "a".repeat(1025),
    ];
    return assertAgrees(
      [
        ...definitions.map((definition) => policy("p", "^$", definition)),
        ...patterns.map((pattern) => policy("p", pattern, { expires: 1 })),
        ...[...APPLY_TO, "queue"].map((applyTo) => policy("p", "^$", { expires: 1 }, 0, applyTo)),
      ],
      ({ policies: [one] }) => putPolicy("policies", one),
    );
  });

  /** Each key that this release has, with a value that it takes. */
  const validDefinitions = () =>
    POLICY_KEY_NAMES.filter((key) => !isPluginKey(key)).flatMap((key) => {
      const definitions = VALUES.map((value) => ({ [keyTraits(key).onlyWith ?? key]: "all", [key]: value }));
      return definitions.findLast((definition) => passes(topology(policy("p", "", definition)))) ?? [];
    });

  it("is what check passes, for every key of an operator policy", () =>
    assertAgrees(
      validDefinitions().map((definition) => operatorPolicy("p", "^$", definition)),
      ({ operatorPolicies: [one] }) => putPolicy("operator-policies", one),
    ));

  it("is what check passes, for every argument of every type of queue", () => {
    let count = 0;
    const typed = (type, table, rest = {}) => queue(`q${count++}`, { "x-queue-type": type, ...table }, rest);
    const cases = Object.keys(QUEUE_TYPES).flatMap((type) => [
      ...[...QUEUE_ARGUMENTS].flatMap(([name, traits]) => {
        const rule = valueRuleOf(traits, version);
        // A queue is slow to make, so of the values that should pass only the first and the last are tried.
        const [good, bad] = [true, false].map((wanted) =>
          VALUES.filter((value) => (rule?.accepts(value) ?? true) === wanted),
        );
        return [...new Set([good[0], good.at(-1), ...bad.slice(0, 5)])].map((value) => typed(type, { [name]: value }));
      }),
      // Debian's build of 4.3 permits a classic queue that is not durable, and RabbitMQ's own does not.
      ...(type === "classic" ? [] : [typed(type, {}, { durable: false })]),
      typed(type, {}, { autoDelete: true }),
    ]);
    return assertAgrees(
      [...cases, typed("qourum", {})],
      ({ queues: [{ name, durable, autoDelete, arguments: table }] }) =>
        vhost.api("PUT", "queues", [name], { durable, auto_delete: autoDelete, arguments: table }),
    );
  });

  it("is what check passes, for exchanges and bindings", () =>
    assertAgrees(
      [
        exchange("a", "topics"),
        exchange("b", "topic", { "alternate-exchange": 1 }),
        ...["#.a.#", "#.a.#.b.#", "a#.#b.##"].flatMap((key) =>
          ["amq.topic", "amq.direct"].map((source) => bind(source, "amq.fanout", key, {}, "exchange")),
        ),
        ...["any-with-x", "every", 1].map((mode) =>
          bind("amq.headers", "amq.fanout", "", { "x-match": mode }, "exchange"),
        ),
      ],
      ({ exchanges: [one] = [], bindings: [link] = [] }) =>
        one
          ? vhost.api("PUT", "exchanges", [one.name], one)
          : vhost.api("POST", "bindings", ["e", link.source, "e", link.destination], {
              routing_key: link.routingKey,
              arguments: link.arguments,
            }),
    ));

  it("is what check passes, for a local random exchange", async function () {
    const { exchange_types: types } = await vhost.broker.management.get(["overview"]);
    if (!types.some(({ name }) => name === "x-local-random")) skip(this, "this release has no local random exchange");
    const ends = topology(
      exchange("local", "x-local-random"),
      queue("classic"),
      queue("quorum", { "x-queue-type": "quorum" }),
    );
    await vhost.load(ends);
    await assertAgrees(
      [bind("local", "classic"), bind("local", "classic", "key"), bind("local", "quorum")].map((one) =>
        topology(ends, one),
      ),
      ({ bindings: [{ destination, routingKey }] }) =>
        vhost.api("POST", "bindings", ["e", "local", "q", destination], { routing_key: routingKey }),
    );
  });

  it("includes every declaration that check passes for its version", async () => {
    const plans = fc
      .sample(declarations, { seed: 11, numRuns: 120 })
      .map((args) => planTopology("shop", { ...args, brokerVersion: version }));
    const passing = plans.filter((plan) => check(plan).every(({ level }) => level !== "error")).slice(0, 25);
    assert.equal(passing.length, 25);
    for (const { definitions } of passing) {
      const scratch = await Vhost.create();
      await scratch.load(definitions);
      assert.deepEqual(await scratch.names("queues"), definitions.queues.map(({ name }) => name).sort());
      assert.equal(
        (await scratch.api("GET", "bindings")).filter(({ source }) => source).length,
        definitions.bindings.length,
      );
      await scratch.remove();
    }
  });

  it("includes an operator's rights over 60 work queues, which reach those queues and no others", async () => {
    const names = Array.from(
      { length: 60 },
      (_, index) => `${["orders.eu.", "billing-", "m"][index % 3]}${(index * 7919).toString(36)}-worker`,
    );
    const queues = Object.fromEntries(names.map((name) => [name, { retry: { delays: ["1s"] } }]));
    const plan = planTopology("shop", {
      brokerVersion: "4.3",
      queues,
      applications: { [vhost.name]: { password: "p", operator: true } },
    });
    assert.deepEqual(check(plan), []);
    const [{ name: user, ...patterns }] = objectsOf(plan, "permissions");
    await vhost.broker.management.send("PUT", ["users", user], {}, { password: "p", tags: "management" });
    await vhost.api("PUT", "permissions", [user], patterns);

    const operator = new Management({ endpoint: vhost.broker.endpoint, username: user, password: "p" });
    const may = (name) =>
      operator.send("PUT", ["exchanges", vhost.name, name], {}, { type: "fanout", durable: true }).then(
        () => true,
        () => false,
      );
    const tried = [
      `${names[0]}.return.1`,
      `${names[59]}.wait.2.5m`,
      names[59],
      `${names[1]}.retry`,
      "orders.eu.other.return.1",
    ];
    assert.deepEqual(await Promise.all(tried.map(may)), [true, true, false, false, false]);
  });

  it("leaves out of force the policies that a queue's type does not support", async () => {
    const types = Object.keys(QUEUE_TYPES);
    await vhost.load(topology(...types.map((type) => queue(type, { "x-queue-type": type }))));
    for (const definition of validDefinitions().filter((keys) => !("expires" in keys))) {
      const [one] = policy("p", "", definition, 0, "queues").policies;
      await putPolicy("policies", one);
      const listed = await vhost.broker.management.get(["queues", vhost.name], { disable_stats: true });
      assert.deepEqual(
        listed.filter((found) => found.policy === "p").map(({ name }) => name),
        types.filter((type) => unsupportedKey(one, type, version) === undefined),
        JSON.stringify(definition),
      );
    }
  });
});
