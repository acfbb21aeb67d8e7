import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { WINDOW } from "../../client/amqp/scan-queue";
import { scratchFolder, waitFor } from "../support/broker";
import { consume, depths, useTopologies } from "../support/consumer";
import {
  begin,
  command,
  drain,
  exactContents,
  fill,
  numbers,
  onTerminal,
  publishBytes,
  rejectNext,
  report,
  SHOP,
} from "../support/operations";

const UNROUTABLE = "shop.unroutable";
const hex = (text: string) => Buffer.from(text.replaceAll(" ", ""), "hex");
const moved = ({ moved, left }) => ({ moved, left });
const bind = (vhost, key: string, queue = "billing") =>
  vhost.load({ bindings: [{ source: "orders", destination: queue, routingKey: key }] });

describe("replay", () => {
  const deploy = useTopologies();

  it("gives a parked message every attempt again, in its own queue alone and with its key", async () => {
    const names = { replay: "again", retry: "failed" };
    const billing = {
      ...SHOP.queues.billing,
      names,
      parking: { queue: { name: "lot" } },
      retry: { delays: ["20ms", "30ms"] },
    };
    const vhost = await deploy({ ...SHOP, queues: { ...SHOP.queues, billing } });
    await vhost.publish("orders", "order.paid", "1", { headers: { tenant: "a" } });
    await rejectNext(vhost, "billing", 3);
    await vhost.waitForDepth("lot", 1);

    assert.deepEqual(moved(await report(vhost, ["replay", "lot"])), { moved: 1, left: 0 });
    const [first] = await rejectNext(vhost, "billing", 3);
    assert.equal(first.fields.routingKey, "order.paid");
    assert.deepEqual(first.properties.headers, { tenant: "a" });
    await vhost.waitForDepth("lot", 1);
    assert.deepEqual(await depths(vhost), { audit: 1, lot: 1 });
  });

  it("sends each message of a shared parked queue to the queue that failed it", async () => {
    const audit = { ...SHOP.queues.audit, parking: { queue: { name: "billing.parked", existing: true } } };
    const vhost = await deploy({ ...SHOP, queues: { ...SHOP.queues, audit } });
    await fill(vhost, "orders", 2);
    await rejectNext(vhost, "billing", 1);
    await rejectNext(vhost, "audit", 2);
    await vhost.waitForDepth("billing.parked", 3);
    await report(vhost, ["replay", "billing.parked"]);
    assert.deepEqual(await depths(vhost), { audit: 2, billing: 2 });
  });

  it("leaves what still has no route, in order, and gives the fanout's other queue no second copy", async () => {
    const vhost = await deploy({ ...SHOP, unroutable: { queues: [{}, { name: "copy" }] } });
    await fill(vhost, "orders", 6, (number) => (number % 2 ? "order.lost" : "order.payed"));
    await bind(vhost, "order.payed");

    const result = await report(vhost, ["replay", UNROUTABLE], 1);
    assert.deepEqual(moved(result), { moved: 3, left: 3 });
    assert.deepEqual(result.stayed, [
      { count: 3, reason: 'exchange "orders" has no binding for it. Add one, or give --to-key' },
    ]);
    assert.deepEqual(await drain(vhost, "billing"), [0, 2, 4]);
    assert.deepEqual(await drain(vhost, UNROUTABLE), [1, 3, 5]);
    assert.equal(await vhost.depth("copy"), 6);
  });

  it("decides each message of a headers exchange by its own headers", async () => {
    const vhost = await deploy({ exchanges: { orders: { type: "headers" } }, queues: { billing: {} } });
    for (const [body, region] of ["eu", "us", "eu"].entries())
      await vhost.publish("orders", "", `${body}`, { headers: { region } });
    await vhost.load({ bindings: [{ source: "orders", destination: "billing", arguments: { region: "eu" } }] });
    assert.deepEqual(moved(await report(vhost, ["replay", UNROUTABLE], 1)), { moved: 2, left: 1 });
    assert.deepEqual(await drain(vhost, "billing"), [0, 2]);
  });

  it("takes the count and the delay off an unprocessed message, and sends it to the primary", async () => {
    const vhost = await deploy({
      exchanges: { jobs: { type: "direct", redelivery: { limit: 2, delays: ["200ms"], countHeader: "tries" } } },
      queues: { worker: { bindings: [{ exchange: "jobs", key: "resize" }] } },
    });
    await vhost.publish("jobs.delayed", "resize", "1", { headers: { tries: 2, "x-delay": 200, tenant: "a" } });
    await vhost.waitForDepth("jobs.unprocessed", 1);
    const { groups } = await report(vhost, ["peek", "jobs.unprocessed"]);
    assert.deepEqual(groups, [
      { count: 1, exchange: "jobs", key: "resize", cause: "reached the redelivery limit (tries 2)" },
    ]);

    await report(vhost, ["replay", "jobs.unprocessed"]);
    const { fields, properties } = await vhost.take("worker");
    assert.deepEqual([fields.exchange, fields.routingKey, properties.headers], ["jobs", "resize", { tenant: "a" }]);
  });

  it("returns a message from someone else's dead-letter queue to its queue, with the key that it had there", async () => {
    const vhost = await deploy(SHOP);
    const deadLetters = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" };
    await vhost.load({ queues: [{ name: "dead" }, { name: "legacy", arguments: deadLetters }] });
    await bind(vhost, "order.paid", "legacy");
    await fill(vhost, "orders", 1);
    await rejectNext(vhost, "legacy", 1);
    await vhost.waitForDepth("dead", 1);

    await report(vhost, ["replay", "dead", "--force"]);
    assert.deepEqual(await depths(vhost), { audit: 1, billing: 1, legacy: 1 });
    const { fields, properties } = await vhost.take("legacy");
    assert.deepEqual([fields.routingKey, properties.headers], ["order.paid", {}]);
  });

  it("changes no byte of a key, a property, a header or a body, directly or through a saved file", async () => {
    // In order of name, as the broker delivers them.
    const headers = hex(
      [
        "01 61 6c 7fffffffffffffff", // the largest 64-bit integer
        "01 62 6c 0000000000000005", // a small one, which amqplib narrows
        "01 63 66 3dcccccd", // 0.1 as a float
        "01 64 64 4014000000000000", // 5.0 as a double
        "01 65 78 00000003 00ff80", // bytes
        "01 66 54 ffffffffffffff00", // a timestamp
        "01 67 53 00000002 c328", // a string that is not UTF-8
        "01 68 46 00000016 01 7a 42 c8 01 79 41 0000000b 75 ffff 56 44 02 00003039 56", // a table with an array
        "01 69 64 8000000000000000", // -0
        "01 6a 69 ffffffff",
        "01 ff 74 01", // a name that is not UTF-8
      ].join(""),
    );
    const text = (value: string) => Buffer.from(value);
    const properties = {
      contentType: text("application/octet-stream"),
      contentEncoding: text("gzip"),
      headers,
      deliveryMode: hex("02"),
      priority: hex("03"),
      correlationId: hex("00ff10fe"),
      replyTo: text("answers"),
      messageId: text("m-1"),
      timestamp: hex("000000006553f100"),
      type: text("order"),
      userId: text("guest"),
      appId: text("shop"),
      clusterId: text("c"),
    };
    const key = hex("6b ff fe");
    const body = Buffer.from(numbers(300_000).map((number) => number * 7));
    const vhost = await deploy({
      exchanges: { orders: { type: "fanout" } },
      queues: { billing: { bindings: [{ exchange: "orders" }] } },
    });
    await publishBytes(vhost, "orders", key, properties, body);
    const [seen] = await rejectNext(vhost, "billing", 1);
    assert.deepEqual([seen.properties.headers.b, seen.properties.headers.h.z, seen.properties.appId], [5, 200, "shop"]);
    await vhost.waitForDepth("billing.parked", 1);

    const file = join(scratchFolder(), "saved.jsonl");
    await report(vhost, ["peek", "billing.parked", "--save", file]);
    await report(vhost, ["replay", "billing.parked"]);
    await report(vhost, ["replay", "billing.parked", "--from", file]);
    const arrived = await exactContents(vhost, "billing");
    assert.deepEqual(
      arrived.map((message) => [message.keyBytes, message.properties, message.body]),
      [0, 1].map(() => [key, properties, body]),
    );

    writeFileSync(file, `${readFileSync(file, "utf8")}{"version":1`);
    const refused = await command(vhost, ["replay", "billing.parked", "--from", file]);
    assert.equal(refused.status, 2);
    assert.match(refused.stderr, /line 2: This is not JSON/);
    assert.equal(await vhost.depth("billing"), 2);
  });

  it("filters by exchange, key and header, and honours a limit, a dry run and another destination", async () => {
    const vhost = await deploy({ ...SHOP, exchanges: { ...SHOP.exchanges, other: { type: "direct" } } });
    const held = [
      ["other", "a", 7],
      ["orders", "b", 7],
      ["orders", "a", 8],
      ["orders", "a", 7],
      ["orders", "a", 7],
    ];
    for (const [body, [exchange, key, tenant]] of held.entries())
      await vhost.publish(exchange, key, `${body}`, { headers: { tenant } });
    const chosen = ["replay", UNROUTABLE, "--exchange", "orders", "--key", "a", "--header", "tenant=7"];

    assert.deepEqual(moved(await report(vhost, [...chosen, "--to-key", "order.paid", "--dry-run"])), {
      moved: 2,
      left: 3,
    });
    assert.deepEqual(await depths(vhost), { [UNROUTABLE]: 5 });
    await report(vhost, [...chosen, "--to-queue", "billing", "--limit", "1"]);
    assert.deepEqual(await drain(vhost, "billing"), [3]);
    await report(vhost, [
      "replay",
      UNROUTABLE,
      "--exchange",
      "other",
      "--to-exchange",
      "orders",
      "--to-key",
      "order.paid",
    ]);
    assert.deepEqual(await depths(vhost), { audit: 1, billing: 1, [UNROUTABLE]: 3 });
  });

  it("finds one message in 100,000, and keeps the rest in order", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 100_000, (number) => (number === 99_000 ? "needle" : "hay"));
    const result = await report(vhost, ["replay", UNROUTABLE, "--key", "needle", "--to-queue", "billing"]);
    assert.deepEqual(moved(result), { moved: 1, left: 99_999 });
    assert.deepEqual(await drain(vhost, "billing"), [99_000]);
    await vhost.waitForDepth(UNROUTABLE, 99_999);
    const rest = await drain(vhost, UNROUTABLE);
    assert.equal(
      rest.findIndex((number, index) => number !== index + Number(index >= 99_000)),
      -1,
    );
  });

  it("stops at the depth that it started with, though every message comes straight back", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "billing.park", 3000);
    const deliveries = await consume(vhost, "billing", (channel, message) => channel.reject(message, false));
    assert.deepEqual(moved(await report(vhost, ["replay", "billing.parked"])), { moved: 3000, left: 0 });
    await waitFor("every message to fail again", () => deliveries.length >= 3000);
    await vhost.waitForDepth("billing.parked", 3000);
    assert.equal(deliveries.length, 3000);
  });

  it("keeps to a rate, draws progress on a terminal, and leaves no duplicate when it is interrupted", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "billing.park", 2000);
    const drawn = await onTerminal(vhost, ["replay", "billing.parked", "--rate", "20", "--limit", "10"]);
    assert.match(drawn.stdout, /\d+\/10, .*Moved 10 messages/s);

    const started = Date.now();
    const { child, done } = begin(vhost, ["replay", "billing.parked", "--rate", "50", "--json"]);
    await waitFor("some to move", async () => (await vhost.depth("billing")) > 30);
    child.kill("SIGINT");
    const result = JSON.parse((await done).stdout);
    assert.equal(result.stopped, "Interrupted.");
    assert.ok(result.moved <= 2 + (Date.now() - started) / 20, `${result.moved} moved`);
    await vhost.waitForDepth("billing.parked", 1990 - result.moved);
    assert.equal(await vhost.depth("billing"), 10 + result.moved);
  });

  it("loses nothing when it is killed, and duplicates no more than its window each time", async () => {
    const vhost = await deploy(SHOP);
    const total = 30_000;
    await fill(vhost, "billing.park", total);
    for (const after of [1, 4000, 9000]) {
      const { child, done } = begin(vhost, ["replay", "billing.parked", "--rate", "8000"]);
      await waitFor("some to move", async () => (await vhost.depth("billing")) >= after);
      child.kill("SIGKILL");
      assert.equal((await done).status, null);
    }
    await report(vhost, ["replay", "billing.parked"]);
    const arrived = await drain(vhost, "billing");
    assert.equal(new Set(arrived).size, total);
    assert.ok(arrived.length - total <= 3 * WINDOW, `${arrived.length - total} duplicates`);
  });

  it("shares the work between two at once, with nothing lost or doubled", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "billing.park", 8000);
    const both = await Promise.all([0, 1].map(() => report(vhost, ["replay", "billing.parked", "--rate", "1500"])));
    assert.ok(both.every((result) => result.moved > 0));
    assert.equal(both[0].moved + both[1].moved, 8000);
    assert.deepEqual(
      (await drain(vhost, "billing")).sort((a, b) => a - b),
      numbers(8000),
    );
  });

  it("stops at a full queue, and keeps what did not fit", async () => {
    const vhost = await deploy({ queues: { billing: { type: "classic", maxLength: 10 } } });
    await fill(vhost, "billing.park", 3000);
    const result = await report(vhost, ["replay", "billing.parked"], 1);
    assert.equal(
      result.stopped,
      'A queue behind exchange "billing.replay" refused a message: it is full, or unavailable.',
    );
    assert.deepEqual(moved(result), { moved: 10, left: 2990 });
    assert.deepEqual([...(await drain(vhost, "billing")), ...(await drain(vhost, "billing.parked"))], numbers(3000));
  });

  it("copies at most one message to the sibling of a full queue, and says so", async () => {
    const bindings = [{ exchange: "orders", key: "paid" }];
    const queues = { billing: { type: "classic", maxLength: 10, bindings }, audit: { bindings } };
    const vhost = await deploy({ exchanges: { orders: { type: "topic" } }, queues });
    await fill(vhost, "orders", 300, () => "oops");
    const result = await report(vhost, ["replay", "shop.unroutable", "--to-key", "paid"], 1);
    assert.deepEqual(moved(result), { moved: 10, left: 290 });
    assert.match(result.stayed[0].reason, /not all of "audit", "billing" took it/);
    await vhost.waitForDepth("audit", 11);
  });

  it("keeps every message when the destination is missing, or would push others out", async () => {
    const vhost = await deploy(SHOP);
    await vhost.load({ queues: [{ name: "ring", arguments: { "x-max-length": 1 } }] });
    await fill(vhost, "billing.park", 3);
    const mistyped = await command(vhost, ["replay", "billing.parked", "--to-queue", "biling"]);
    assert.deepEqual([mistyped.status, mistyped.stderr], [2, 'There is no queue "biling". Did you mean "billing"?\n']);
    assert.match(
      (await command(vhost, ["replay", "billing.parked", "--to-queue", "ring"])).stdout,
      /3 × not moved: queue "ring" drops/,
    );
    await vhost.api("DELETE", "exchanges", ["billing.replay"]);
    const { stayed } = await report(vhost, ["replay", "billing.parked"], 1);
    assert.match(stayed[0].reason, /replay exchange of "billing" is missing/);
    assert.deepEqual(await depths(vhost), { "billing.parked": 3 });
  });

  for (const [what, path, reason] of [
    ["binding", ["bindings", ["e", "billing.replay", "q", "billing", "~"]], /has no queue for the key "order.paid"/],
    ["exchange", ["exchanges", ["billing.replay"]], /refused to publish: NOT_FOUND|has no queue for the key/],
  ] as const) {
    it(`stops, and loses nothing, when the ${what} is deleted under it`, async () => {
      const vhost = await deploy(SHOP);
      await fill(vhost, "billing.park", 3000);
      const { done } = begin(vhost, ["replay", "billing.parked", "--rate", "200"]);
      await waitFor("some to move", async () => (await vhost.depth("billing")) > 10);
      await vhost.api("DELETE", ...path);
      const { status, stderr } = await done;
      assert.equal(status, 1);
      assert.match(stderr, reason);
      assert.equal(new Set([...(await drain(vhost, "billing")), ...(await drain(vhost, "billing.parked"))]).size, 3000);
    });
  }
});
