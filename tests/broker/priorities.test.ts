// Only the next message of a quorum queue can expire, and where priority decides which is next, it delays the others.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { reject } from "../../bench/traffic";
import { brokerCan, waitFor } from "../support/broker";
import { consume, gaps, useTopologies } from "../support/consumer";

const DELAY = 3000;
const PLAIN = 40;
const URGENT = { count: 16, interval: 400 };

describe("retries of plain messages, while messages with a priority keep failing", () => {
  const deploy = useTopologies();

  /** The bodies of the retries, in the order that they came. */
  async function retryOrder(): Promise<string[]> {
    const vhost = await deploy({
      exchanges: { orders: { type: "fanout" } },
      queues: { billing: { bindings: [{ exchange: "orders" }], retry: { delays: [`${DELAY}ms`] } } },
    });
    const isRetry = ({ properties }) => properties.headers?.["x-death"] !== undefined;
    const deliveries = await consume(vhost, "billing", (channel, message) =>
      isRetry(message) ? channel.ack(message) : reject(channel, message),
    );
    await Promise.all(Array.from({ length: PLAIN }, (_, index) => vhost.publish("orders", "", `plain ${index}`)));
    await waitFor("the plain failures", () => deliveries.length >= PLAIN);
    for (let index = 0; index < URGENT.count; index++) {
      await vhost.publish("orders", "", `urgent ${index}`, { priority: 5 });
      await sleep(URGENT.interval);
    }
    await waitFor("every retry", () => deliveries.length >= 2 * (PLAIN + URGENT.count));

    const [failures, retries] = [deliveries.filter((one) => !isRetry(one)), deliveries.filter(isRetry)];
    const bodies = (some) => some.map(({ body }) => body);
    assert.deepEqual(bodies(retries).sort(), bodies(failures).sort());
    for (const { body, at } of retries) assert.ok(at - failures.find((one) => one.body === body).at >= DELAY, body);

    // The order shows it only if an urgent message was waiting throughout, and they came back over time.
    const hasStalled = Math.max(...gaps(failures), ...gaps(retries)) > DELAY / 2;
    return hasStalled ? retryOrder() : bodies(retries);
  }

  it("are held back where priority delays expiry, keep their turn elsewhere, and are never early or lost", async () => {
    const order = await retryOrder();
    // This one fell due over 2 s after the last plain one.
    const overtaken = order.slice(order.indexOf("urgent 6")).filter((body) => /^plain/.test(body));
    if (await brokerCan("priorityDelaysExpiry")) assert.ok(overtaken.length >= PLAIN / 2, order.join());
    else assert.deepEqual(overtaken, []);
  });
});
