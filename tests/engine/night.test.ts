// The second story of docs/incident.md, command by command.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder, waitFor } from "../support/broker";
import { consume, useTopologies } from "../support/consumer";
import { cliArguments, command, numbers, report } from "../support/operations";
import { execute } from "../support/process";

const PARKED = "billing.parked";
const DECLARATION = {
  exchanges: { orders: { type: "topic" } },
  queues: { billing: { bindings: [{ exchange: "orders", key: "order.paid" }], retry: { delays: ["20ms", "30ms"] } } },
};
const order = (orderId: number, more = {}) => JSON.stringify({ orderId, currency: "EUR", amount: 1250, ...more });

describe("a bad night", () => {
  const deploy = useTopologies();

  it("has four causes told apart, each replayed, mended or discarded, and every order processed once", async () => {
    const vhost = await deploy(DECLARATION);
    const folder = scratchFolder();
    const processed: number[] = [];
    const service = { isDatabaseUp: false, currencies: ["EUR"] };
    await consume(vhost, "billing", (channel, message) => {
      try {
        const { orderId, currency } = JSON.parse(message.content);
        assert.ok(service.isDatabaseUp && service.currencies.includes(currency) && orderId < 90_000);
        processed.push(orderId);
        channel.ack(message);
      } catch {
        channel.reject(message, false);
      }
    });
    const publish = (ids: number[], body, appId = "checkout") =>
      Promise.all(
        ids.map((id) =>
          vhost.publish("orders", "order.paid", body(id), {
            messageId: `order-${id}`,
            appId,
            contentType: "application/json",
          }),
        ),
      );
    const run = async (...args: string[]) => {
      const { status, stdout, output } = await command(vhost, args);
      assert.equal(status, 0, output);
      return stdout;
    };

    await publish(numbers(3000), order);
    await vhost.waitForDepth(PARKED, 3000);
    const outageEnd = Math.floor(Date.now() / 1000);
    await waitFor("the next second", () => Date.now() >= 1000 * (outageEnd + 1));
    service.isDatabaseUp = true;
    await publish(
      numbers(1500).map((at) => 3000 + at),
      (id) => order(id, { currency: "CHF" }),
    );
    await publish(
      numbers(499).map((at) => 90_000 + at),
      order,
      "load-test",
    );
    await publish([4500], (id) => order(id).replace("1250", "12,50"));
    await vhost.waitForDepth(PARKED, 5000);

    const { groups } = await report(vhost, [
      "peek",
      PARKED,
      "--group-by",
      "property:app_id",
      "--group-by",
      "field:currency",
    ]);
    assert.deepEqual(
      groups.map(({ count, cause, by }) => [count, cause, by["property:appId"], by["field:currency"]]),
      [
        [3000, "checkout", "EUR"],
        [1500, "checkout", "CHF"],
        [499, "load-test", "EUR"],
        [1, "checkout", { fault: "not-json" }],
      ].map(([count, ...by]) => [count, 'rejected 3 times by "billing"', ...by]),
    );
    assert.ok(groups.slice(1).every(({ oldest }) => oldest > groups[0].newest));

    assert.match(
      await run("replay", PARKED, "--until", groups[0].newest),
      /^Moved 3,000 messages from "billing.parked", leaving 2,000\./,
    );
    await vhost.waitForDepth(PARKED, 2000);

    // Too early: the fix is not deployed yet.
    assert.match(await run("replay", PARKED, "--field", "currency=CHF", "--limit", "1"), /^Moved 1 message/);
    await vhost.waitForDepth(PARKED, 2000);
    const again = await run("peek", PARKED, "--header", "x-topology-replays");
    assert.match(again, /1 × orders \/ order.paid: rejected 3 times by "billing"; replayed 1 time \(20/);
    assert.match(
      again,
      /id "order-\d+", application "checkout"\n {2}first failed 20.*\n {2}replayed 1 time.*\n {2}\{\n {4}"orderId": \d+,/,
    );
    service.currencies.push("CHF");
    await vhost.waitForDepth(PARKED, 2000);
    assert.match(
      await run("replay", PARKED, "--field", "currency=CHF"),
      /^Moved 1,500 messages.* leaving 500\.\nThe filter passed over 1 message in which the body is not JSON\./,
    );
    await vhost.waitForDepth(PARKED, 500);

    const [rest, junk, fixed, original] = ["rest.jsonl", "junk.jsonl", "fixed.json", "original.jsonl"].map((name) =>
      join(folder, name),
    );
    await run("peek", PARKED, "--all", "--save", rest);
    await vhost.waitForDepth(PARKED, 500);
    // As jq would: each line is parsed, tested, and written anew.
    const lines = readFileSync(rest, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    writeFileSync(
      rest,
      lines
        .filter(({ summary }) => summary.application === "load-test")
        .map((line) => JSON.stringify(line))
        .join("\n"),
    );
    const piped = cliArguments(vhost, ["discard", PARKED, "--only", "-", "--yes", "--save", junk]);
    const discarded = await execute("sh", ["-c", 'cat "$0" | "$@"', rest, ...piped], { env: vhost.broker.env });
    assert.match(discarded.stdout, /^Discarded 499 messages from "billing.parked", leaving 1\./, discarded.output);
    await vhost.waitForDepth(PARKED, 1);

    writeFileSync(fixed, order(4500));
    assert.match(
      await run("mend", PARKED, "--id", "order-4500", "--new-body", fixed, "--save", original),
      /^Mended .* leaving 0\./,
    );
    assert.match(JSON.parse(readFileSync(original, "utf8")).body, /12,50/);

    await waitFor("every order", () => processed.length >= 4501);
    assert.deepEqual(
      processed.sort((a, b) => a - b),
      numbers(4501),
    );
  });
});
