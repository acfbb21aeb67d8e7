import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describeRefusal } from "../../cli/wording/held";
import { readChosen } from "../../client/saved-file";
import { discard } from "../../operations/discard";
import { peek } from "../../operations/peek";
import { replay } from "../../operations/replay";
import { brokerCan, scratchFolder } from "../support/broker";
import { useTopologies } from "../support/consumer";
import { execute } from "../support/process";
import {
  cliArguments,
  command,
  completed,
  drain,
  exactContents,
  fill,
  numbers,
  onTerminal,
  rejectNext,
  report,
  SHOP,
  targetOf,
} from "../support/operations";

const UNROUTABLE = "shop.unroutable";
const JUNK = { key: "junk" };
const oddIsJunk = (number: number) => (number % 2 ? "junk" : "wanted");

describe("peek", () => {
  const deploy = useTopologies();

  it("groups messages by origin and cause, and names the nearest binding", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 413, (number) => (number < 412 ? "order.payed" : "something.else"));
    const { status, stdout } = await command(vhost, ["peek", UNROUTABLE, "--show", "1"]);
    assert.equal(status, 0);
    assert.deepEqual(stdout.replace(/handle \w{16}/, "handle H").split("\n"), [
      '"shop.unroutable" has 413 messages.',
      "  412 × orders / order.payed: no binding; nearest is order.paid",
      "  1 × orders / something.else: no binding",
      "",
      'exchange "orders", key "order.payed", 1 byte',
      "  handle H",
      "  0",
      "",
    ]);
  });

  it("says why each message was parked", async () => {
    const vhost = await deploy({
      ...SHOP,
      queues: { billing: { ...SHOP.queues.billing, retry: { delays: ["20ms"] } } },
    });
    await fill(vhost, "orders", 1);
    await rejectNext(vhost, "billing", 2);
    await vhost.waitForDepth("billing.parked", 1);
    await vhost.publish("orders", "order.paid", "late", { expiration: 1 });
    await vhost.waitForDepth("billing.parked", 2);
    const { causes } = await completed(peek(targetOf(vhost), "billing.parked"));
    assert.deepEqual(
      causes.groups.map(({ count, exchange, key, cause }) => ({ count, exchange, key, cause })),
      [
        { count: 1, exchange: "orders", key: "order.paid", cause: { code: "rejected", queue: "billing", times: 2 } },
        { count: 1, exchange: "orders", key: "order.paid", cause: { code: "expired", queue: "billing" } },
      ],
    );
  });

  it("touches only the head of a long queue", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 2500, oddIsJunk);
    const { depth, looked, matched } = await completed(peek(targetOf(vhost), UNROUTABLE, { filter: JUNK }));
    assert.deepEqual({ depth, looked, matched }, { depth: 2500, looked: 1000, matched: 500 });
    await vhost.waitForDepth(UNROUTABLE, 2500);
    // From 4.3 a message that was put back counts as acquired, and not as a failed delivery.
    const looks = (message) => message.header("x-acquired-count") ?? message.header("x-delivery-count") ?? 0;
    assert.deepEqual(
      (await exactContents(vhost, UNROUTABLE)).map((message) => [Number(message.body), looks(message)]),
      numbers(2500).map((number) => [number, Number(number < 1000)]),
    );
  });

  it("leaves a holding queue whole and in order after 30 looks", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 50, oddIsJunk);
    for (let look = 0; look < 30; look++) {
      assert.equal((await exactContents(vhost, UNROUTABLE)).length, 50);
      await vhost.waitForDepth(UNROUTABLE, 50);
    }
    assert.deepEqual(await drain(vhost, UNROUTABLE), numbers(50));
  });

  it("refuses where a look costs an attempt, unless that is allowed", async () => {
    const vhost = await deploy(SHOP);
    await vhost.load({
      queues: [{ name: "theirs", arguments: { "x-queue-type": "quorum" } }, { name: "classic" }],
      policies: [
        { name: "limit", pattern: "parked$", applyTo: "queues", priority: 1, definition: { "delivery-limit": 3 } },
      ],
    });
    await fill(vhost, "orders", 1);
    const limited = (limit: number, isDeadLettered: boolean) => ({ code: "delivery-limit", limit, isDeadLettered });
    const marked = { code: "marked-redelivered" };
    for (const [queue, cost, words] of [
      ["billing", limited(50, true), /delivery limit of 50.* dead-lettered\. Add --force/],
      ["billing.parked", limited(3, false), /delivery limit of 3.* deleted\. Add --force/],
      ["theirs", (await brokerCan("defaultDeliveryLimit")) ? limited(20, false) : marked, /Add --force/],
      ["classic", marked, /not a holding queue.* Add --force/],
    ] as const) {
      const reason = { code: "costly-read", queue, cost };
      await assert.rejects(peek(targetOf(vhost), queue), { reason });
      assert.match(describeRefusal(reason), words);
    }
    assert.equal((await vhost.take("billing")).fields.redelivered, false);
    assert.equal((await command(vhost, ["peek", "audit"])).status, 2);
    assert.equal((await report(vhost, ["peek", "audit", "--force"])).depth, 1);
  });

  it("refuses a stream, and a queue that reading would delete", async () => {
    const vhost = await deploy({ queues: { log: { type: "stream" } } });
    await vhost.load({ queues: [{ name: "replies", autoDelete: true }] });
    await fill(vhost, "", 3, () => "replies");
    for (const [queue, code] of [
      ["log", "stream"],
      ["replies", "auto-delete"],
    ])
      await assert.rejects(peek(targetOf(vhost), queue, { allowCostlyRead: true }), { reason: { code, queue } });
    assert.equal(await vhost.depth("replies"), 3);
  });

  it("reports its progress, stops when it is aborted, and does not begin if it was", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 50, oddIsJunk);
    await assert.rejects(peek(targetOf(vhost), UNROUTABLE, { signal: AbortSignal.abort() }), { name: "AbortError" });

    const controller = new AbortController();
    const seen = [];
    const onProgress = (progress) => seen.push(progress) === 10 && controller.abort();
    const { depth, looked, stopped } = await peek(targetOf(vhost), UNROUTABLE, {
      limit: 40,
      signal: controller.signal,
      onProgress,
    });
    assert.deepEqual({ depth, looked, stopped }, { depth: 50, looked: 10, stopped: { code: "aborted" } });
    assert.deepEqual(
      seen,
      numbers(10).map((number) => ({ done: number + 1, total: 40 })),
    );
    await vhost.waitForDepth(UNROUTABLE, 50);
    assert.deepEqual(await drain(vhost, UNROUTABLE), numbers(50));
  });

  it("prints and saves nothing that could drive a terminal", async () => {
    const vhost = await deploy(SHOP);
    const hostile = "\u001b]0;title\u0007\u009b2J\r\u202e";
    await vhost.publish("orders", hostile, hostile, { headers: { [hostile]: hostile } });
    const file = join(scratchFolder(), "saved.jsonl");
    const outputs = [await command(vhost, ["peek", UNROUTABLE, "--save", file])];
    await vhost.waitForDepth(UNROUTABLE, 1);
    outputs.push(await command(vhost, ["peek", UNROUTABLE, "--json"]));
    for (const text of [...outputs.map(({ output }) => output), readFileSync(file, "utf8")]) {
      assert.match(text, /\\u001b]0;title/);
      assert.doesNotMatch(text.replaceAll("\n", ""), /[\p{Cc}\p{Bidi_Control}]/u);
    }
    assert.equal(JSON.parse(readFileSync(file, "utf8")).body, hostile);

    const { messages, ...fields } = JSON.parse(outputs[1].stdout);
    assert.equal(messages[0].body, hostile);
    assert.deepEqual(fields, {
      vhost: vhost.name,
      queue: UNROUTABLE,
      depth: 1,
      looked: 1,
      matched: 1,
      groups: [{ count: 1, exchange: "orders", key: hostile, cause: "no binding", causeCode: "unmatched-key" }],
      ungrouped: 0,
    });
  });
});

describe("discard", () => {
  const deploy = useTopologies();

  it("saves and removes what matches, keeps the rest in order, and can be undone", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 5000, oddIsJunk);
    const file = join(scratchFolder(), "junk.jsonl");
    const run = (options) => completed(discard(targetOf(vhost), UNROUTABLE, { saveTo: file, ...options }));
    const counts = ({ discarded, left }) => [discarded, left];

    assert.deepEqual(counts(await run({ filter: JUNK, dryRun: true })), [2500, 2500]);
    await vhost.waitForDepth(UNROUTABLE, 5000);
    assert.deepEqual(counts(await run({ filter: JUNK })), [2500, 2500]);
    assert.equal(statSync(file).mode & 0o777, 0o600);

    await assert.rejects(run({}), /it exists/);
    await vhost.waitForDepth(UNROUTABLE, 2500);
    assert.deepEqual(
      await drain(vhost, UNROUTABLE),
      numbers(2500).map((number) => 2 * number),
    );

    await completed(replay(targetOf(vhost), UNROUTABLE, { fromFile: file, toQueue: "billing" }));
    assert.deepEqual(
      await drain(vhost, "billing"),
      numbers(2500).map((number) => 2 * number + 1),
    );
  });

  it("deletes nothing without a yes, and with one only what it showed", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 4, oddIsJunk);
    const args = ["discard", UNROUTABLE, "--key", "junk"];
    const unattended = await command(vhost, args);
    assert.equal(unattended.status, 2);
    assert.match(unattended.stderr, /Add --yes/);
    assert.match((await onTerminal(vhost, args, async () => "")).stdout, /Nothing was discarded/);
    await vhost.waitForDepth(UNROUTABLE, 4);

    const agreed = await onTerminal(vhost, args, () => vhost.publish("orders", "junk", "5").then(() => "y"));
    assert.match(agreed.stdout, /Would discard 2 messages.*Discarded 2 messages/s);
    await vhost.waitForDepth(UNROUTABLE, 3);
    assert.deepEqual((await drain(vhost, UNROUTABLE)).sort(), [0, 2, 5]);
  });

  it("deletes only what it showed, if others took those while it asked", async () => {
    const vhost = await deploy(SHOP);
    await vhost.publish("orders", "junk", "0");
    const shown = [];
    async function confirm(preview) {
      shown.push(preview.discarded);
      await vhost.take(UNROUTABLE);
      await vhost.publish("orders", "precious", "1");
      return true;
    }
    const { dryRun, discarded } = await completed(discard(targetOf(vhost), UNROUTABLE, { confirm }));
    assert.deepEqual({ shown, dryRun, discarded }, { shown: [1], dryRun: false, discarded: 0 });
    await vhost.waitForDepth(UNROUTABLE, 1);
    assert.deepEqual(await drain(vhost, UNROUTABLE), [1]);
  });

  it("says that a message left while it asked", async () => {
    const vhost = await deploy(SHOP);
    await vhost.publish("orders", "junk");
    const { stdout } = await onTerminal(vhost, ["discard", UNROUTABLE], () => vhost.take(UNROUTABLE).then(() => "y"));
    assert.match(stdout, /Discarded 0 messages.*1 message left the queue while the question was open/s);
    assert.doesNotMatch(stdout, /--only/);
  });

  it("refuses a second --key, where it would otherwise drop the first", async () => {
    const { status, stderr } = await command(await deploy(SHOP), [
      "discard",
      UNROUTABLE,
      "--yes",
      "--key",
      "a",
      "--key",
      "b",
    ]);
    assert.equal(status, 2);
    assert.match(stderr, /run the command once for each/);
  });

  it("keeps what it could not save", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 3000, oddIsJunk);
    const file = join(scratchFolder(), "junk.jsonl");
    const args = cliArguments(vhost, ["discard", UNROUTABLE, "--yes", "--save", file, "--json"]);
    const env = { ...vhost.broker.env, TSX_DISABLE_CACHE: "1" };
    const { status, stdout, stderr } = await execute("sh", ["-c", 'ulimit -f 16 && exec "$@"', "sh", ...args], { env });
    assert.equal(status, 1, stderr);
    assert.match(stderr, /Cannot save to .*EFBIG/);
    const { discarded, left, stoppedCode } = JSON.parse(stdout);
    assert.deepEqual([discarded + left, stoppedCode], [3000, "save-failed"]);
    await vhost.waitForDepth(UNROUTABLE, left);
    const saved = readFileSync(file, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => Number(JSON.parse(line).body));
    assert.ok((await readChosen(file, UNROUTABLE)).size >= discarded);
    assert.equal(new Set([...saved, ...(await drain(vhost, UNROUTABLE))]).size, 3000);
  });
});
