// What we say of other people's topologies, against what the broker does with them.

import assert from "node:assert/strict";
import { readDefinitions } from "../../client/read";
import { check } from "../../model/check";
import { parseDefinitions } from "../../model/rabbitmq/parse-export";
import { peek } from "../../operations/peek";
import { replay } from "../../operations/replay";
import { status } from "../../operations/status";
import { Vhost, waitFor } from "../support/broker";
import { consume, depths } from "../support/consumer";
import { completed, fill, rejectNext, samplingBroker, targetOf } from "../support/operations";
import { bind, exchange, ladder, queue, quorum, sink, topology } from "../support/topologies";

describe("other people's topologies", () => {
  let broker, vhost: Vhost;
  before(async () => (broker = await samplingBroker()));
  beforeEach(async () => (vhost = await Vhost.create({ broker })));
  afterEach(() => vhost.remove());

  const errors = async () =>
    check(await readDefinitions(vhost.broker.management, vhost.name)).flatMap(({ level, rule, name }) =>
      level === "error" ? `${rule} ${name}` : [],
    );

  it("a delay ladder has no error while it delivers, and one once a level does not", async () => {
    await vhost.load(topology(ladder(3), queue("sales"), bind("due", "sales", "#.sales")));
    assert.deepEqual(await errors(), []);
    for (const delay of ["0.0.0", "0.0.1"]) await vhost.publish("level-2", `${delay}.sales`);
    await vhost.waitForDepth("sales", 2);

    await (await vhost.channel()).unbindExchange("level-0", "level-1", "*.0.#");
    assert.deepEqual(await errors(), ["delay-ladder-broken level-1"]);
    await vhost.publish("level-2", "0.0.0.sales");
    assert.deepEqual(await depths(vhost), { sales: 2 });
  });

  it("a file's queues have the types that importing it gives them", async () => {
    const [typed, flat] = [`${vhost.name}-typed`, `${vhost.name}-flat`];
    const declared = (home, name, rest = {}) => ({
      vhost: home,
      name,
      durable: true,
      auto_delete: false,
      arguments: {},
      ...rest,
    });
    const json = {
      rabbit_version: "4.1.0",
      vhosts: [
        { name: typed, metadata: { default_queue_type: "quorum" } },
        { name: flat, default_queue_type: "quorum" },
      ],
      queues: [
        declared(typed, "a"),
        declared(typed, "b", { type: "classic" }),
        declared(typed, "c", { auto_delete: true }),
        declared(typed, "d", { arguments: { "x-queue-type": "classic" } }),
        declared(flat, "e", { type: "quorum" }),
      ],
    };
    const { management } = vhost.broker;
    await management.send("POST", ["definitions"], {}, json);
    const types = ({ queues }) => queues.map(({ name, type }) => `${name} ${type}`).sort();
    for (const read of parseDefinitions(json)) {
      assert.deepEqual(types(read), types(await readDefinitions(management, read.vhost)));
      await management.send("DELETE", ["vhosts", read.vhost]);
    }
  });

  it("a quorum queue takes dead letters past its limit from a source that sends them at most once", async () => {
    const bounded = quorum("keep", { "x-max-length": 2, "x-overflow": "reject-publish" });
    await vhost.load(topology(sink("jobs"), exchange("dlx", "fanout"), bounded, bind("dlx", "keep")));
    await vhost.api("PUT", "policies", ["p"], { pattern: "^jobs$", definition: { "dead-letter-exchange": "dlx" } });
    await fill(vhost, "jobs", 20);
    await waitFor("the policy", async () => (await vhost.api("GET", "queues", ["jobs"])).policy);
    await rejectNext(vhost, "jobs", 20);
    await vhost.waitForDepth("keep", 20);
  });

  for (const [framework, holding, key, headers] of [
    [
      "MassTransit",
      "ship it_error",
      "",
      { "MT-Fault-InputAddress": "rabbitmq://broker/shop/ship%20it?bind=true", "MT-Fault-Message": "No stock" },
    ],
    ["NServiceBus", "error", "", { "NServiceBus.FailedQ": "ship it", "NServiceBus.ExceptionInfo.Message": "No stock" }],
    [
      "Spring",
      "app.dlq",
      "error.order.packed",
      {
        "x-original-exchange": "orders",
        "x-original-routingKey": "order.packed",
        "x-exception-message": "No stock\n at Ship",
      },
    ],
  ]) {
    it(`an error queue of ${framework} is watched, explained and replayed as it is`, async () => {
      await vhost.load(
        topology(
          exchange("orders", "topic"),
          queue("ship it"),
          bind("orders", "ship it", "order.packed"),
          sink("audit"),
          sink(holding),
        ),
      );
      const seen = await consume(vhost, "ship it", (channel, message) => channel.ack(message));
      const problems = async () => (await status(targetOf(vhost))).problems.map(({ kind, name }) => `${kind} ${name}`);
      assert.deepEqual([await errors(), await problems()], [[], []]);

      await vhost.publish(holding, key, "order 1", { headers });
      await waitFor("status", async () => (await problems()).join() === `held ${holding}`);
      const { causes } = await peek(targetOf(vhost), holding);
      assert.deepEqual(
        causes.groups.map(({ cause }) => cause),
        [{ code: "handler-failed", queue: "ship it", error: "No stock" }],
      );
      await completed(replay(targetOf(vhost), holding));
      await waitFor("the message", () => seen.length === 1);
      assert.deepEqual([seen[0].fields.routingKey, await depths(vhost)], [headers["x-original-routingKey"] ?? "", {}]);
    });
  }

  it("a republished failure stays where several queues may have failed it", async () => {
    await vhost.load(topology(sink("orders"), queue("audit"), bind("orders", "audit"), sink("app.dlq")));
    await vhost.publish("app.dlq", "error.k", "order 1", {
      headers: { "x-original-exchange": "orders", "x-original-routingKey": "k" },
    });
    const { stayed } = await replay(targetOf(vhost), "app.dlq");
    assert.deepEqual(stayed.groups, [{ reason: { code: "origin-unknown", queues: ["audit", "orders"] }, count: 1 }]);
    await completed(replay(targetOf(vhost), "app.dlq", { toQueue: "audit" }));
    assert.deepEqual(await depths(vhost), { audit: 1 });
  });
});
