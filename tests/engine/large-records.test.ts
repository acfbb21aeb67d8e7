import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { createBinding } from "../../client/changes";
import { readDefinitions } from "../../client/read";
import { MOST_DELAYS } from "../../model/declaration/schema";
import { partsOfRecord } from "../../model/rabbitmq/record-parts";
import { recordBinding } from "../../model/rabbitmq/records";
import { Vhost, waitFor } from "../support/broker";
import { numbers, report, samplingBroker } from "../support/operations";
import { Stack } from "../support/stack";

describe("a queue whose records are too large for one binding each", () => {
  const name = "é".repeat(100);
  const key = (number: number) => `order.${number}.${"k".repeat(200)}`;
  const headers = (length: number) => ({ tenant: '"'.repeat(length) });
  const queue = (more = {}) => ({
    bindings: [
      ...numbers(70).map((number) => ({ exchange: "amq.topic", existing: true, key: key(number) })),
      { exchange: "amq.headers", existing: true, headers: headers(2100) },
    ],
    retry: { delays: numbers(MOST_DELAYS).map((number) => `${number + 1}s`) },
    ...more,
  });

  it("deploys, moves to other arguments and to another stack, retires, and leaves no record", async () => {
    const broker = await samplingBroker();
    const vhost = await Vhost.create({ broker });
    const [a, b] = await Promise.all(["a", "b"].map((stack) => Stack.create({ broker, name: stack })));
    const declaring = (stack, queues, more = {}) =>
      stack.topologies({ shop: { vhost: vhost.name, protect: false, queues, ...more } });
    const live = () => readDefinitions(broker.management, vhost.name);

    const tooLarge = { bindings: [{ exchange: "amq.headers", existing: true, headers: headers(2500) }] };
    assert.match(await declaring(a, { [name]: tooLarge }).fail("preview"), /too large for the management API/);

    await declaring(a, { [name]: queue() }).up();
    const traffic = new Traffic({
      brokers: [broker],
      vhost: vhost.name,
      exchange: "amq.topic",
      key: key(69),
      perSecond: 10,
    });
    const moved = queue({ deliveryLimit: 99 });
    declaring(a, { [name]: moved });
    assert.deepEqual((await report(vhost, ["migrate", name, "--stack", a.file, "--pause", "--yes"])).finished, [name]);

    assert.match(await declaring(b, { [name]: moved }).fail("preview"), /owned-elsewhere/);
    await declaring(b, { [name]: { ...moved, takeOver: true } }).up();
    // As a killed run leaves it.
    const [part] = partsOfRecord(
      recordBinding({
        ...(await live()).records.find(({ stack, objects }) => stack.endsWith("/a") && objects.length > 70),
        generation: 7,
      }),
    );
    await createBinding(broker.management, vhost.name, part);
    await declaring(a, {}).up();
    const { lost, confirmed } = await traffic.drain([name]);
    assert.deepEqual([lost, confirmed > 50], [0, true]);

    await declaring(b, {}).up();
    await Promise.all([a.destroy(), b.destroy()]);
    assert.deepEqual(
      (await live()).records.map(({ says }) => says),
      ["retired"],
    );
    await waitFor(
      "prune to finish",
      async () => {
        await report(vhost, ["prune", "--stack", b.file, "--idle", "1s", "--yes"]);
        return (await vhost.names("queues")).length === 0;
      },
      180_000,
    );
    assert.deepEqual(Object.values(await vhost.snapshot()).flat(), []);
  });

  it("waits for another team's exchange with a binding of any size", async () => {
    const [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
    const bindings = [{ exchange: "theirs", existing: true, headers: headers(2100) }];
    const shop = { vhost: vhost.name, exchanges: { orders: { type: "topic" } }, queues: { ledger: { bindings } } };
    assert.match((await stack.topologies({ shop }).up()).output, /the bindings from it wait/);
    await vhost.api("PUT", "exchanges", ["theirs"], { type: "headers", durable: true });
    await stack.up();
    await vhost.publish("theirs", "", "message", { headers: headers(2100) });
    assert.equal(await vhost.depth("ledger"), 1);
  });
});
