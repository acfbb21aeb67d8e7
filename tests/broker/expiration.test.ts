import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { discard } from "../../operations/discard";
import { peek } from "../../operations/peek";
import { replay } from "../../operations/replay";
import { status } from "../../operations/status";
import { scratchFolder, waitFor } from "../support/broker";
import { depths, useTopologies } from "../support/consumer";
import { completed, drain, numbers, targetOf } from "../support/operations";

const [FIRST, SECOND] = ["shop.unroutable", "shop.unroutable.expired"];
const BRIEF = 50;
const sorted = (found: number[]) => found.toSorted((a, b) => a - b);

describe("an unroutable message with an expiration", () => {
  const deploy = useTopologies();
  const shop = (queues = [{}]) =>
    deploy({ exchanges: { orders: { type: "topic" } }, queues: { billing: {} }, unroutable: { queues } });
  const send = (vhost, bodies: number[], expiration: number) =>
    Promise.all(bodies.map((body) => vhost.publish("orders", "order.payed", `${body}`, { expiration })));

  /** 0 is in the first queue for an hour. 1 to 300 have expired behind it, and 301 to 500 are in the second queue. */
  async function scattered(type = "quorum") {
    const vhost = await shop([{ type }]);
    await send(vhost, numbers(501).slice(301), BRIEF);
    await vhost.waitForDepth(SECOND, 200);
    await send(vhost, [0], 3_600_000);
    await send(vhost, numbers(301).slice(1), BRIEF);
    // Nothing shows that a message behind the head has expired.
    await sleep(2 * BRIEF);
    return vhost;
  }

  it("is kept, 500 of 500, by each queue of the fanout, and lost without that queue's policy", async () => {
    const vhost = await shop([{ maxLength: 1000 }, { name: "classic", type: "classic" }, { name: "bare" }]);
    await vhost.api("DELETE", "policies", ["bare.limits"]);
    await send(vhost, numbers(500), BRIEF);

    const kept = [SECOND, "classic.expired"];
    for (const queue of kept) await vhost.waitForDepth(queue, 500);
    await vhost.waitForDepth("bare", 0);
    assert.deepEqual(await depths(vhost), Object.fromEntries(kept.map((queue) => [queue, 500])));
    for (const queue of kept) assert.deepEqual(sorted(await drain(vhost, queue)), numbers(500));
  });

  it("is held in the first queue while the second is full, until publishers are refused", async () => {
    const vhost = await shop([{ maxLength: 5 }]);
    let confirmed = 0;
    const isRefused = () =>
      send(vhost, [confirmed], 1).then(
        () => void confirmed++,
        () => true,
      );
    await waitFor("a publisher to be refused", async () => (await isRefused()) && (await vhost.depth(SECOND)) >= 5);
    const held = async () =>
      (await status(targetOf(vhost), { wait: 0 })).vhosts[0].holding.find(({ name }) => name === FIRST).messages;
    await waitFor(`status to count all ${confirmed}`, async () => (await held()) === confirmed);
  });

  for (const type of ["quorum", "classic"]) {
    it(`is seen once by peek, with its exchange, wherever it is in a ${type} queue`, async () => {
      const vhost = await scattered(type);
      const { depth, looked, causes, samples } = await completed(peek(targetOf(vhost), FIRST, { samples: 501 }));
      assert.deepEqual([depth, looked], [501, 501]);
      assert.deepEqual(
        causes.groups.map(({ count, exchange, key, cause }) => ({ count, exchange, key, cause })),
        [{ count: 501, exchange: "orders", key: "order.payed", cause: { code: "unmatched-key" } }],
      );
      const bodies = samples.map(({ message }) => Number(message.body));
      assert.deepEqual([bodies[0], sorted(bodies)], [0, numbers(501)]);
      await waitFor("all to be back", async () => (await vhost.depth(FIRST)) + (await vhost.depth(SECOND)) === 501);
    });
  }

  it("stays while it has no route, and is then replayed once, to its exchange, and cannot expire again", async () => {
    const vhost = await scattered();
    for (const [options, code] of [
      [{}, "no-binding"],
      [{ toQueue: SECOND }, "leads-back"],
    ]) {
      const { moved, left, stayed } = await replay(targetOf(vhost), FIRST, options);
      assert.deepEqual([moved, left, stayed.groups.map(({ reason }) => reason.code)], [0, 501, [code]]);
    }

    await vhost.load({ bindings: [{ source: "orders", destination: "billing", routingKey: "order.payed" }] });
    const { moved, left } = await completed(replay(targetOf(vhost), FIRST));
    assert.deepEqual([moved, left, await depths(vhost)], [501, 0, { billing: 501 }]);
    const { content, fields, properties } = await vhost.take("billing");
    assert.deepEqual([`${content}`, fields.exchange, properties.expiration], ["0", "orders", undefined]);
    assert.deepEqual(sorted(await drain(vhost, "billing")), numbers(501).slice(1));
  });

  it("is discarded up to one limit for both queues, and replayed from the file", async () => {
    const vhost = await scattered();
    const saveTo = join(scratchFolder(), "saved.jsonl");
    const filter = { exchange: "orders" };
    const { discarded, left } = await completed(discard(targetOf(vhost), FIRST, { filter, limit: 101, saveTo }));
    assert.deepEqual([discarded, left], [101, 400]);
    await vhost.waitForDepth(SECOND, 400);

    await vhost.load({ bindings: [{ source: "orders", destination: "billing", routingKey: "#" }] });
    await completed(replay(targetOf(vhost), FIRST, { fromFile: saveTo }));
    assert.deepEqual(sorted([...(await drain(vhost, "billing")), ...(await drain(vhost, SECOND))]), numbers(501));
  });
});
