import assert from "node:assert/strict";
import { join } from "node:path";
import { findPython } from "../../dev/find-python";
import { CHECKOUT } from "../../dev/system";
import { waitFor } from "../support/broker";
import { depths, useTopologies } from "../support/consumer";
import { start } from "../support/process";

const GOOD = '{"amount":5}';
const BAD = ['{"amount":-5}', "not JSON"];

for (const { language, file, interpreter } of [
  { language: "Node", file: "consumer.mjs", interpreter: async () => process.execPath },
  { language: "Python", file: "consumer.py", interpreter: findPython },
]) {
  describe(`the example consumer in ${language}`, () => {
    const deploy = useTopologies();
    const run = async (args: string[], url: string) =>
      start(await interpreter(), [join(CHECKOUT, "examples", "consumers", file), ...args], { env: { AMQP_URL: url } });

    it("handles a good message once, and has the broker retry and park bad ones", async () => {
      const vhost = await deploy({
        exchanges: { orders: { type: "fanout" } },
        queues: { billing: { bindings: [{ exchange: "orders" }], retry: { delays: ["100ms", "200ms"] } } },
      });
      for (const body of [GOOD, ...BAD]) await vhost.publish("orders", "", body);

      const { child, seen, done } = await run(["billing"], vhost.broker.amqpUrl(vhost.name));
      try {
        await waitFor("the bad messages to be parked", async () => {
          assert.equal(child.exitCode, null, seen.output);
          return (await vhost.depth("billing.parked")) === BAD.length;
        });
      } finally {
        child.kill();
      }

      const lines = (await done).stdout.trim().split("\n");
      const times = (start: string) => lines.filter((line) => line.startsWith(start)).length;
      assert.deepEqual([times(`done ${GOOD}`), ...BAD.map((body) => times(`failed ${body}`))], [1, 3, 3]);
      // Whatever it had not acknowledged comes back once the broker sees it go.
      const channel = await vhost.channel();
      await waitFor("the consumer to go", async () => (await channel.checkQueue("billing")).consumerCount === 0);
      assert.deepEqual(await depths(vhost), { "billing.parked": BAD.length });
    });

    it("says what it needs when it is given nothing", async () => {
      const { status, stderr } = await (await run([], "")).done;
      assert.deepEqual([status, stderr], [2, "Set AMQP_URL, and give the name of a queue.\n"]);
    });
  });
}
