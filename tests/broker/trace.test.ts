import assert from "node:assert/strict";
import { readDefinitions } from "../../client/read";
import { check } from "../../model/check";
import { MOST_HASH_WILDCARDS } from "../../model/rabbitmq/capabilities";
import { Policies } from "../../model/rabbitmq/routing/policies";
import { Router, trace } from "../../model/rabbitmq/routing/trace";
import { brokerCan, needDelayedPlugin, Vhost, waitFor } from "../support/broker";
import { randomTopologies, withFewHashes } from "../support/random-topology";
import { bind, exchange, policy, queue, quorum, sink, topology } from "../support/topologies";

/** Each copy that one rejection in each first queue gives, as "from>to". */
function afterOneRejection({ hops }) {
  const origins = (hop) =>
    hop.from === undefined
      ? []
      : [...origins(hops[hop.from]), ...(hop.via === "dead-letter" ? [hops[hop.from].name] : [])];
  return hops
    .filter((hop) => hop.kind === "queue" && !["visited", "missing"].includes(hop.end) && origins(hop).length === 1)
    .map((hop) => `${origins(hop)[0]}>${hop.name}`)
    .sort();
}

/** Publishes the messages, rejects each copy once, and gives where each message was before and after. */
async function observe(channel, queues: string[], messages, deadLetters: number) {
  const seen = messages.map(() => ({ queues: [], rejected: [] }));
  async function drain(note, noAck) {
    for (const name of queues) {
      for (let got; (got = await channel.get(name, { noAck }));)
        note(seen[Number(got.content)], name, got.properties.headers);
    }
  }
  for (const [index, { exchange, key, headers }] of messages.entries()) {
    channel.publish(exchange, key, Buffer.from(String(index)), { headers });
  }
  await channel.waitForConfirms();
  await drain((message, name) => message.queues.push(name), false);
  channel.nackAll(false);
  const collect = async () => {
    await drain((message, name, headers) => message.rejected.push(`${headers["x-first-death-queue"]}>${name}`), true);
    return seen.flatMap(({ rejected }) => rejected).length >= deadLetters;
  };
  // Dead letters are not confirmed. If some never come, the comparison says which; a last look finds any extra ones.
  await waitFor("the dead letters", collect).catch(() => undefined);
  await collect();
  return seen.map(({ queues, rejected }) => ({ queues: queues.sort(), rejected: rejected.sort() }));
}

function meets({ rule, fate, action, queue }, { queues, rejected }) {
  if (fate === "lost" && action === undefined) return queues.length === 0;
  if (action === undefined) return queues.includes(queue) === (fate === "delivered");
  const onward = rejected.filter((copy) => copy.startsWith(`${queue}>`));
  if (rule === "dead-letter-copied") return onward.length > 1;
  if (fate === "copied") return queues.some((name) => name !== queue && onward.includes(`${queue}>${name}`));
  return queues.includes(queue) && (fate === "lost" ? onward.length === 0 : onward.includes(`${queue}>${queue}`));
}

describe("trace, against the broker", () => {
  let vhost: Vhost;
  beforeEach(async () => (vhost = await Vhost.create()));
  afterEach(() => vhost.remove());

  it("agrees on 5,000 random messages over 100 random topologies, and on what their findings predict", async () => {
    const channel = await vhost.channel();
    const tally = { lost: 0, bound: 0, alternate: 0, deadLettered: 0, examples: 0 };
    const mostHashes = (await brokerCan("manyHashWildcards")) ? Infinity : MOST_HASH_WILDCARDS;
    for (const [number, { definitions: drawn, messages }] of randomTopologies(100, 50).entries()) {
      const definitions = { ...withFewHashes(drawn, mostHashes), version: vhost.broker.version };
      await vhost.load(definitions);
      const router = new Router(definitions);
      const examples = check(definitions).flatMap(({ rule, example }) =>
        example && example.action !== "overflow" ? { ...example, rule } : [],
      );
      const names = definitions.queues.map(({ name }) => name);
      const sent = [...messages, ...examples];
      const deadLetters = sent.flatMap((message) => afterOneRejection(trace(router, message, { follow: "rejection" })));
      const seen = await observe(channel, names, sent, deadLetters.length);

      for (const [index, message] of messages.entries()) {
        const traced = trace(router, message, { follow: "rejection" });
        const expected = { queues: traced.queues, rejected: afterOneRejection(traced) };
        assert.deepEqual(
          seen[index],
          expected,
          JSON.stringify({ number, message, seen: seen[index], expected, definitions }),
        );
        const { queues, bound } = router.route(message);
        tally[queues.length === 0 ? "lost" : bound.length === 0 ? "alternate" : "bound"]++;
        if (expected.rejected.length > 0) tally.deadLettered++;
      }
      for (const [index, example] of examples.entries()) {
        assert.ok(meets(example, seen[messages.length + index]), JSON.stringify({ number, example, definitions }));
        tally.examples++;
      }

      for (const name of names) await channel.deleteQueue(name);
      for (const { name } of definitions.exchanges) await channel.deleteExchange(name);
      for (const { name } of definitions.policies) await vhost.api("DELETE", "policies", [name]);
    }
    for (const [kind, count] of Object.entries(tally)) assert.ok(count >= 200, `Only ${count} were ${kind}.`);
  });

  it("picks the policy that the broker picks", async () => {
    const patterns = [
      "(?i)^ORO\\.default$",
      "[[:digit:]]{2}",
      "collector",
      "primary_*",
      "^(?!amq\\.).{3}$",
      "^é+$",
      "^.$",
      "^a\\+b$",
      "^....$",
    ];
    const names = ["garbage-collector", "non-primary-db", "abc", "éé", "é", "z", "oro.default", "q42", "a+b", "other"];
    const definitions = topology(
      ...patterns.map((pattern, index) => policy(`p${index}`, pattern, { "max-length": 1 }, index)),
      policy("quorum-only", "^[kl]-", { "delivery-limit": 5 }, 50),
      policy("classic-only", "^[kl]-", { "queue-mode": "lazy" }, 60),
      ...[...names, "k-classic"].map((name) => queue(name)),
      quorum("l-quorum"),
    );
    await vhost.load(definitions);
    const policies = new Policies(definitions);
    // The management API shows a queue's policy only once it has statistics.
    const listed = JSON.parse(
      await vhost.broker.control("list_queues", "-p", vhost.name, "--formatter", "json", "name", "policy"),
    );
    for (const declared of definitions.queues) {
      const live = listed.find(({ name }) => name === declared.name);
      assert.equal(
        policies.settings({ kind: "queue", ...declared }).policy?.name,
        live.policy || undefined,
        declared.name,
      );
    }
  });

  it("combines an argument, a policy and an operator policy as the broker does", async () => {
    await vhost.load(
      topology(
        queue("low", { "x-max-length": 1 }),
        queue("high", { "x-max-length": 9 }),
        queue("operated"),
        policy("p", ".*", { "max-length": 3 }),
      ),
    );
    await vhost.api("PUT", "operator-policies", ["o"], {
      pattern: "^operated$",
      "apply-to": "queues",
      definition: { "max-length": 2 },
    });
    const { index } = new Router(await readDefinitions(vhost.broker.management, vhost.name));
    const depths = {};
    for (const [name, { settings }] of index.queues) {
      for (let count = 0; count < 5; count++) await vhost.publish("", name);
      assert.equal((depths[name] = await vhost.depth(name)), settings.get("max-length").value);
    }
    assert.deepEqual(depths, { low: 1, high: 3, operated: 2 });
  });

  it("agrees on a delayed exchange with an alternate exchange", async function () {
    needDelayedPlugin(this);
    const table = { "x-delayed-type": "direct", "alternate-exchange": "lost" };
    const definitions = topology(
      exchange("x", "x-delayed-message", table),
      queue("q"),
      bind("x", "q", "k"),
      sink("lost"),
    );
    await vhost.load(definitions);
    const channel = await vhost.channel();
    for (const [key, headers] of [
      ["k", {}],
      ["k", { "x-delay": 200 }],
      ["k", { "x-delay": "200" }],
      ["other", { "x-delay": 200 }],
    ]) {
      const { hops } = trace(definitions, { exchange: "x", key, headers });
      await vhost.publish("x", key, "message", { headers });
      for (const name of ["q", "lost"]) {
        await vhost.waitForDepth(name, hops.filter((hop) => hop.name === name && hop.end === "queued").length);
        await channel.purgeQueue(name);
      }
    }
  });
});
