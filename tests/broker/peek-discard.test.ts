import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../support/broker";
import { useTopologies } from "../support/consumer";
import { execute } from "../support/process";
import {
  cliArguments,
  command,
  drain,
  exactContents,
  fill,
  numbers,
  onTerminal,
  rejectNext,
  report,
  SHOP,
} from "../support/operations";

const UNROUTABLE = "shop.unroutable";
const oddIsJunk = (number: number) => (number % 2 ? "junk" : "wanted");

describe("peek", () => {
  const deploy = useTopologies();

  it("groups messages by origin and cause, and names the nearest binding", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 413, (number) => (number < 412 ? "order.payed" : "something.else"));
    const { status, stdout } = await command(vhost, ["peek", UNROUTABLE, "--show", "1"]);
    assert.equal(status, 0);
    assert.deepEqual(stdout.split("\n"), [
      '"shop.unroutable" has 413 messages.',
      "  412 × orders / order.payed: no binding; nearest is order.paid",
      "  1 × orders / something.else: no binding",
      "",
      'exchange "orders", key "order.payed", 1 byte',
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
    const { groups } = await report(vhost, ["peek", "billing.parked"]);
    assert.deepEqual(groups, [
      { count: 1, exchange: "orders", key: "order.paid", cause: 'rejected 2 times by "billing"' },
      { count: 1, exchange: "orders", key: "order.paid", cause: 'expired in "billing"' },
    ]);
  });

  it("touches only the head of a long queue", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 2500, oddIsJunk);
    const { depth, looked, matched } = await report(vhost, ["peek", UNROUTABLE, "--key", "junk"]);
    assert.deepEqual({ depth, looked, matched }, { depth: 2500, looked: 1000, matched: 500 });
    const looks = (await exactContents(vhost, UNROUTABLE)).map((message) => message.header("x-delivery-count") ?? 0);
    assert.deepEqual(
      looks,
      numbers(2500).map((number) => Number(number < 1000)),
    );
  });

  it("leaves a holding queue whole and in order after 30 looks", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 50, oddIsJunk);
    for (let look = 0; look < 30; look++) assert.equal((await exactContents(vhost, UNROUTABLE)).length, 50);
    assert.deepEqual(await drain(vhost, UNROUTABLE), numbers(50));
  });

  it("needs --force where a look costs an attempt", async () => {
    const vhost = await deploy(SHOP);
    await vhost.load({
      queues: [{ name: "theirs", arguments: { "x-queue-type": "quorum" } }, { name: "classic" }],
      policies: [
        { name: "limit", pattern: "parked$", applyTo: "queues", priority: 1, definition: { "delivery-limit": 3 } },
      ],
    });
    await fill(vhost, "orders", 1);
    for (const [queue, reason] of [
      ["billing", /delivery limit of 50.* dead-lettered\. Add --force/],
      ["billing.parked", /delivery limit of 3.* deleted\. Add --force/],
      ["theirs", /delivery limit of 20.* deleted\. Add --force/],
      ["classic", /not a holding queue.* Add --force/],
    ] as const) {
      const { status, stderr } = await command(vhost, ["peek", queue]);
      assert.equal(status, 2);
      assert.match(stderr, reason);
    }
    assert.equal((await vhost.take("billing")).fields.redelivered, false);
    assert.equal((await report(vhost, ["peek", "audit", "--force"])).depth, 1);
  });

  it("prints and saves nothing that could drive a terminal", async () => {
    const vhost = await deploy(SHOP);
    const hostile = "\u001b]0;title\u0007\u009b2J\r\u202e";
    await vhost.publish("orders", hostile, hostile, { headers: { [hostile]: hostile } });
    const file = join(scratchFolder(), "saved.jsonl");
    const outputs = [await command(vhost, ["peek", UNROUTABLE, "--save", file])];
    outputs.push(await command(vhost, ["peek", UNROUTABLE, "--json"]));
    for (const text of [...outputs.map(({ output }) => output), readFileSync(file, "utf8")]) {
      assert.match(text, /\\u001b]0;title/);
      assert.doesNotMatch(text.replaceAll("\n", ""), /[\p{Cc}\p{Bidi_Control}]/u);
    }
    assert.equal(JSON.parse(readFileSync(file, "utf8")).body, hostile);
  });
});

describe("discard", () => {
  const deploy = useTopologies();

  it("saves and removes what matches, keeps the rest in order, and can be undone", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 5000, oddIsJunk);
    const file = join(scratchFolder(), "junk.jsonl");
    const discard = ["discard", UNROUTABLE, "--key", "junk", "--save", file];
    const counts = ({ discarded, left }) => [discarded, left];

    assert.deepEqual(counts(await report(vhost, [...discard, "--dry-run"])), [2500, 2500]);
    await vhost.waitForDepth(UNROUTABLE, 5000);
    assert.deepEqual(counts(await report(vhost, [...discard, "--yes"])), [2500, 2500]);
    assert.equal(statSync(file).mode & 0o777, 0o600);

    const again = await command(vhost, ["discard", UNROUTABLE, "--save", file, "--yes"]);
    assert.equal(again.status, 2);
    assert.match(again.stderr, /it exists/);
    assert.deepEqual(
      await drain(vhost, UNROUTABLE),
      numbers(2500).map((number) => 2 * number),
    );

    await report(vhost, ["replay", UNROUTABLE, "--from", file, "--to-queue", "billing"]);
    assert.deepEqual(
      await drain(vhost, "billing"),
      numbers(2500).map((number) => 2 * number + 1),
    );
  });

  it("deletes nothing without a yes, and with one only what it showed", async () => {
    const vhost = await deploy(SHOP);
    await fill(vhost, "orders", 4, oddIsJunk);
    const discard = ["discard", UNROUTABLE, "--key", "junk"];
    const unattended = await command(vhost, discard);
    assert.equal(unattended.status, 2);
    assert.match(unattended.stderr, /Add --yes/);
    assert.match((await onTerminal(vhost, discard, async () => "")).stdout, /Nothing was discarded/);
    await vhost.waitForDepth(UNROUTABLE, 4);

    const agreed = await onTerminal(vhost, discard, () => vhost.publish("orders", "junk", "5").then(() => "y"));
    assert.match(agreed.stdout, /Would discard 2 messages.*Discarded 2 messages/s);
    assert.deepEqual((await drain(vhost, UNROUTABLE)).sort(), [0, 2, 5]);
  });

  it("deletes only what it showed, if others took those while it asked", async () => {
    const vhost = await deploy(SHOP);
    await vhost.publish("orders", "junk", "0");
    const { stdout } = await onTerminal(vhost, ["discard", UNROUTABLE], async () => {
      await vhost.take(UNROUTABLE);
      await vhost.publish("orders", "precious", "1");
      return "y";
    });
    assert.match(stdout, /Would discard 1 message.*Discarded 0 messages/s);
    assert.deepEqual(await drain(vhost, UNROUTABLE), [1]);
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
    const discard = cliArguments(vhost, ["discard", UNROUTABLE, "--yes", "--save", file]);
    const env = { ...vhost.broker.env, TSX_DISABLE_CACHE: "1" };
    const { status, stderr } = await execute("sh", ["-c", 'ulimit -f 16 && exec "$@"', "sh", ...discard], { env });
    assert.equal(status, 1, stderr);
    assert.match(stderr, /Cannot save to .*EFBIG/);
    const saved = readFileSync(file, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => Number(JSON.parse(line).body));
    assert.equal(new Set([...saved, ...(await drain(vhost, UNROUTABLE))]).size, 3000);
  });
});
