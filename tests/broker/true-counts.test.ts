// What peek, replay and discard report when things go wrong, against what the broker then holds.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import { describeStop } from "../../cli/wording/held";
import { freePort } from "../../dev/system";
import { discard } from "../../operations/discard";
import { peek } from "../../operations/peek";
import { replay } from "../../operations/replay";
import { needCapability, scratchFolder, Vhost, waitFor } from "../support/broker";
import { consume, depths, useTopologies } from "../support/consumer";
import {
  command,
  completed,
  drain,
  fill,
  numbers,
  rejectNext,
  samplingBroker,
  SHOP,
  targetOf,
} from "../support/operations";
import { bind, exchange, queue, sink, topology } from "../support/topologies";

const [PARKED, UNROUTABLE] = ["billing.parked", "shop.unroutable"];

describe("true counts", () => {
  let broker;
  before(async () => (broker = await samplingBroker()));
  const deployIn = useTopologies();
  const deploy = (declaration = SHOP) => deployIn(declaration, broker);

  it("hold for any priorities, filter, limit, full queue and interruption", async () => {
    const run = fc.record({
      messages: fc.array(fc.record({ priority: fc.constantFrom(0, 0, 5, 9), key: fc.constantFrom("a", "b") }), {
        minLength: 1,
        maxLength: 150,
        size: "max",
      }),
      operation: fc.constantFrom(replay, replay, discard),
      key: fc.constantFrom(undefined, "a"),
      limit: fc.option(fc.integer({ min: 1, max: 100 }), { nil: undefined, freq: 2 }),
      room: fc.constantFrom(1, 5, 30, undefined, undefined),
      abortAt: fc.option(fc.integer({ min: 1, max: 60 }), { nil: undefined, freq: 2 }),
    });
    const stops = new Set();
    const property = fc.asyncProperty(run, async ({ messages, operation, key, limit, room, abortAt }) => {
      const vhost = await deploy({ queues: { billing: { type: "classic", maxLength: room ?? 1000 } } });
      await Promise.all(
        messages.map(({ priority, key }, at) => vhost.publish("billing.park", key, `${at}`, { priority })),
      );
      const controller = new AbortController();
      const onProgress = ({ done }) => done === abortAt && controller.abort();
      const result = await operation(targetOf(vhost), PARKED, {
        filter: { key },
        limit,
        signal: controller.signal,
        onProgress,
      });
      stops.add(result.stopped?.code);

      const gone = result.moved ?? result.discarded;
      assert.deepEqual([gone + result.left, result.copied, result.arrived], [messages.length, undefined, undefined]);
      await vhost.waitForDepth(PARKED, result.left);
      const [delivered, kept] = [await drain(vhost, "billing"), await drain(vhost, PARKED)];
      assert.equal(delivered.length, result.moved ?? 0);
      assert.equal(new Set([...delivered, ...kept]).size, delivered.length + kept.length);
      const matching = numbers(messages.length).filter((at) => (key ?? messages[at].key) === messages[at].key);
      assert.ok(numbers(messages.length).every((at) => matching.includes(at) || kept.includes(at)));
      if (result.stopped === undefined) assert.equal(gone, Math.min(matching.length, limit ?? Infinity));
    });
    await fc.assert(property, { seed: 14, numRuns: 20, endOnFailure: true });
    assert.deepEqual(stops, new Set([undefined, "aborted", "destination-full"]));
  });

  it("replay each message once, though one with a priority fails again and jumps the queue", async () => {
    const vhost = await deploy();
    await fill(vhost, "billing.park", 50);
    await vhost.publish("billing.park", "order.paid", "50", { priority: 9 });
    const seen = await consume(vhost, "billing", (channel, message) =>
      message.properties.priority ? channel.reject(message, false) : channel.ack(message),
    );
    const { moved } = await completed(replay(targetOf(vhost), PARKED, { rate: 15, filter: {} }));
    await waitFor("the deliveries", () => seen.length >= 51);
    await vhost.waitForDepth(PARKED, 1);
    assert.deepEqual([moved, seen.map(({ body }) => Number(body)).sort((a, b) => a - b)], [51, numbers(51)]);
  });

  it("say that --from copies, and --only moves exactly the saved messages", async () => {
    const vhost = await deploy();
    await fill(vhost, "billing.park", 10, (number) => (number % 2 ? "odd" : "even"));
    const file = join(scratchFolder(), "odd.jsonl");
    await completed(peek(targetOf(vhost), PARKED, { filter: { key: "odd" }, saveTo: file }));
    await vhost.waitForDepth(PARKED, 10);
    assert.match(
      (await command(vhost, ["replay", PARKED, "--from", file])).stdout,
      /^Copied 5 messages .* still has 10\./,
    );
    await drain(vhost, "billing");
    await vhost.waitForDepth(PARKED, 10);
    assert.match((await command(vhost, ["replay", PARKED, "--only", file])).stdout, /^Moved 5 messages .* leaving 5\./);
    assert.deepEqual((await drain(vhost, "billing")).sort(), [1, 3, 5, 7, 9]);
    assert.match(
      (await command(vhost, ["replay", PARKED, "--only", file])).stdout,
      /5 lines of --only matched no message/,
    );
  });

  it("say that another client holds messages, and which ids were not found", async () => {
    const vhost = await deploy();
    await vhost.publish("billing.park", "order.paid", "1", { messageId: "a" });
    const held = await consume(vhost, PARKED, () => undefined);
    await waitFor("the delivery", () => held.length === 1);
    const { depth, isShared, idsNotFound } = await peek(targetOf(vhost), PARKED, { filter: { ids: ["a"] } });
    assert.deepEqual({ depth, isShared, idsNotFound }, { depth: 0, isShared: true, idsNotFound: ["a"] });
  });

  it("stop when the binding of an unroutable message goes, and leave out what came back", async () => {
    const vhost = await deploy();
    await fill(vhost, "orders", 1000, () => "late");
    await vhost.load({ bindings: [{ source: "orders", destination: "billing", routingKey: "late" }] });
    const running = replay(targetOf(vhost), UNROUTABLE, { rate: 50 });
    await waitFor("some to move", async () => (await vhost.depth("billing")) > 5);
    await vhost.api("DELETE", "bindings", ["e", "orders", "q", "billing", "late"]);
    const { stopped, moved, left } = await running;
    assert.deepEqual(stopped, { code: "route-changed", exchange: "orders" });
    await vhost.waitForDepth(UNROUTABLE, left);
    assert.deepEqual([moved, left], [await vhost.depth("billing"), 1000 - moved]);
  });

  it("stop at once when the reader's socket is cut", async () => {
    const vhost = await deploy();
    await fill(vhost, "billing.park", 1000);
    const sockets = [];
    const relay = createServer((client) => {
      const server = connect(broker.ports.amqp, "127.0.0.1");
      for (const socket of [client, server]) socket.on("error", () => undefined);
      sockets.push([client.pipe(server).pipe(client), server]);
    });
    await once(relay.listen(0, "127.0.0.1"), "listening");
    const running = replay(targetOf(vhost), PARKED, { rate: 100, amqp: `amqp://127.0.0.1:${relay.address().port}` });
    await waitFor("some to move", async () => (await vhost.depth("billing")) > 10);
    for (const socket of sockets[1]) socket.destroy();
    const { stopped, moved, copied = 0, left } = await running.finally(() => relay.close());
    assert.equal(stopped.code, "connection-lost");
    // It had 200 in hand.
    assert.ok(copied < 100, `${copied} copies`);
    await vhost.waitForDepth(PARKED, left);
    assert.deepEqual([moved + copied, moved + left], [await vhost.depth("billing"), 1000]);
  });

  it("make no copy where one exchange delivered a message and the next could not", async () => {
    const vhost = await deploy({
      exchanges: { front: { type: "fanout" }, orders: { type: "topic", bindings: [{ exchange: "front" }] } },
      queues: { audit: { bindings: [{ exchange: "front" }] }, billing: {} },
    });
    await fill(vhost, "front", 3);
    await vhost.load({ bindings: [{ source: "orders", destination: "billing", routingKey: "#" }] });
    const { stayed } = await replay(targetOf(vhost), UNROUTABLE);
    assert.deepEqual(stayed.groups, [
      { count: 3, reason: { code: "exchange-in-doubt", exchanges: ["front", "orders"] } },
    ]);

    // With no alternate exchange of its own, the first cannot be the one that failed.
    await vhost.load(topology(exchange("theirs", "fanout"), bind("theirs", "audit")));
    await vhost.load({ exchanges: [{ name: "next", type: "topic", arguments: { "alternate-exchange": UNROUTABLE } }] });
    await vhost.load({ bindings: [{ source: "theirs", destination: "next", destinationType: "exchange" }] });
    await fill(vhost, "theirs", 2);
    await vhost.load({ bindings: [{ source: "next", destination: "billing", routingKey: "#" }] });
    await vhost.waitForDepth(UNROUTABLE, 5);
    const { sent } = await replay(targetOf(vhost), UNROUTABLE);
    assert.deepEqual(sent.groups, [{ count: 2, exchange: "next", queues: ["billing"] }]);
    await vhost.waitForDepth(UNROUTABLE, 3);
    assert.deepEqual(await depths(vhost), { audit: 5, billing: 2, [UNROUTABLE]: 3 });
  });

  describe("in other people's queues", () => {
    let vhost: Vhost;
    beforeEach(async () => (vhost = await Vhost.create({ broker })));
    afterEach(() => vhost.remove());
    const FORCE = { allowCostlyRead: true };
    const dyingTo = (name: string, to: string, more = {}) => queue(name, { "x-dead-letter-exchange": to, ...more });

    it("return what a consumer parked to the queue that failed it, and not to the wait queue", async () => {
      await vhost.load(
        topology(
          ...["jobs", "again"].map((name) => exchange(name, "direct")),
          dyingTo("work", "again"),
          dyingTo("wait", "jobs"),
          sink("parking"),
          bind("jobs", "work", "job"),
          bind("again", "wait", "job"),
        ),
      );
      // 3.13 reads this header, and keeps only what is as it would write it.
      const typed = { count: { "!": "long", value: 1 }, time: { "!": "timestamp", value: 1_800_000_000 } };
      const death = (queue, reason) => ({ queue, reason, ...typed, exchange: "jobs", "routing-keys": ["job"] });
      for (const deaths of [
        [death("wait", "expired"), death("work", "rejected")],
        [death("wait", "expired")],
        [death("gone", "expired")],
      ])
        await vhost.publish("parking", "job", "1", { headers: { "x-death": deaths } });
      const { stayed } = await replay(targetOf(vhost), "parking", FORCE);
      assert.equal(stayed.groups[0].reason.code, "origin-unknown");
      await vhost.waitForDepth("parking", 1);
      assert.deepEqual(await depths(vhost), { parking: 1, work: 2 });
    });

    it("let a replayed message that fails again reach one dead-letter queue, with its origin", async () => {
      await vhost.load(
        topology(
          ...["orders", "dlx"].map((name) => exchange(name, "direct")),
          dyingTo("pay", "dlx"),
          ...["pay.dead", "other.dead"].map((name) => queue(name)),
          bind("orders", "pay", "order.paid"),
          bind("dlx", "pay.dead", "order.paid"),
          bind("dlx", "other.dead", "pay"),
        ),
      );
      await fill(vhost, "orders", 1);
      await rejectNext(vhost, "pay", 1);
      await vhost.waitForDepth("pay.dead", 1);
      await completed(replay(targetOf(vhost), "pay.dead", FORCE));
      await rejectNext(vhost, "pay", 1);
      await vhost.waitForDepth("pay.dead", 1);
      assert.deepEqual(await depths(vhost), { "pay.dead": 1 });

      await vhost.load(topology(queue("audit"), bind("orders", "audit", "order.paid")));
      assert.equal((await replay(targetOf(vhost), "pay.dead", FORCE)).stayed.groups[0].reason.code, "key-would-stray");
    });

    it("choose by the key that peek shows, where dead-lettering replaced it", async () => {
      await vhost.load(
        topology(
          dyingTo("pay", "", { "x-dead-letter-routing-key": "dead" }),
          queue("dead"),
          bind("amq.topic", "pay", "#"),
        ),
      );
      await fill(vhost, "amq.topic", 1);
      await rejectNext(vhost, "pay", 1);
      await vhost.waitForDepth("dead", 1);
      const filter = { key: "order.paid", keyPattern: "order.*" };
      const { matched, causes } = await peek(targetOf(vhost), "dead", { ...FORCE, filter });
      assert.deepEqual([matched, causes.groups[0].key], [1, "order.paid"]);
    });
  });

  it("count the messages that a holding queue delays after a look", async function () {
    await needCapability(this, "quorumConsumerSettings");
    const vhost = await deploy();
    const definition = { "delayed-retry-type": "all", "delayed-retry-min": 600_000, "delayed-retry-max": 600_000 };
    await vhost.load({ policies: [{ name: "slow", pattern: "parked$", applyTo: "queues", priority: 1, definition }] });
    await waitFor("the policy", async () => (await vhost.api("GET", "queues", [PARKED])).policy);
    await fill(vhost, "billing.park", 20);
    assert.equal((await peek(targetOf(vhost), PARKED)).looked, 20);
    const { depth, looked, delayed } = await peek(targetOf(vhost), PARKED);
    assert.deepEqual({ depth, looked, delayed }, { depth: 20, looked: 0, delayed: 20 });
  });

  it("leave no file when reading fails, and name the limit on a user's channels", async () => {
    const vhost = await deploy();
    await fill(vhost, "billing.park", 5000);
    const saveTo = join(scratchFolder(), "saved.jsonl");
    const unreachable = { saveTo, amqp: `amqp://127.0.0.1:${await freePort()}` };
    await assert.rejects(peek(targetOf(vhost), PARKED, unreachable), /Cannot reach the broker/);
    assert.equal(existsSync(saveTo), false);

    await broker.management.send("PUT", ["users", "few"], {}, { password: "few", tags: "monitoring" });
    await vhost.api("PUT", "permissions", ["few"], { configure: "", write: "", read: ".*" });
    await broker.management.send("PUT", ["user-limits", "few", "max-channels"], {}, { value: 3 });
    const { status, output } = await command(vhost, ["peek", PARKED, "--all"], {
      RABBITMQ_USERNAME: "few",
      RABBITMQ_PASSWORD: "few",
    });
    assert.equal(status, 1);
    assert.match(output, /Raise the user's max-channels/);
    assert.doesNotMatch(output, /--all/);
  });

  it("name the cause when the broker cannot convert an AMQP 1.0 message", async function () {
    await needCapability(this, "nativeAmqp10");
    const vhost = await deploy();
    await fill(vhost, "billing.park", 1);
    await broker.control(
      "eval",
      `{ok, C} = amqp10_client:open_connection(#{address => "127.0.0.1", port => ${broker.ports.amqp}, container_id => <<"t">>,
         hostname => <<"vhost:${vhost.name}">>, sasl => {plain, <<"guest">>, <<"guest">>}}),
       {ok, S} = amqp10_client:begin_session_sync(C),
       {ok, L} = amqp10_client:attach_sender_link(S, <<"l">>, <<"/queues/${PARKED}">>, unsettled),
       receive {amqp10_event, {link, L, credited}} -> ok end,
       Sections = [{'v1_0.transfer', undefined, undefined, {binary, <<"1">>}, {uint, 0}, false, false, undefined, undefined, false, false, false},
         {'v1_0.application_properties', [{{utf8, <<"order">>}, {uuid, <<1:128>>}}]}, {'v1_0.data', <<"1">>}],
       ok = amqp10_client:send_msg(L, amqp10_msg:from_amqp_records(Sections)),
       receive {amqp10_disposition, _} -> amqp10_client:close_connection(C) end.`,
    );
    const { stopped } = await peek(targetOf(vhost), PARKED);
    assert.match(describeStop(stopped), /from AMQP 1\.0 with a UUID.*still in the queue/);
    await vhost.waitForDepth(PARKED, 2);
  });

  it("say soon that a queue does not answer", async () => {
    const vhost = await deploy();
    const call = (name: string) => broker.control("eval", `sys:${name}('${vhost.name}_${PARKED}').`);
    await call("suspend");
    await assert.rejects(
      peek(targetOf(vhost), PARKED).finally(() => call("resume")),
      /did not answer in 10 s.*most of its nodes/,
    );
  });
});
