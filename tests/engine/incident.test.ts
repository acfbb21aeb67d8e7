// The first story of docs/incident.md.

import assert from "node:assert/strict";
import { Vhost, waitFor } from "../support/broker";
import { consume } from "../support/consumer";
import { fill, numbers } from "../support/operations";
import { cli } from "../support/process";
import { startPrometheus } from "../support/prometheus";
import { Stack } from "../support/stack";

describe("an incident", () => {
  it("goes from a mistyped key to a clean status, with every message delivered once", async () => {
    const vhost = await Vhost.create();
    const stack = await Stack.create();
    const deploy = (keys: string[]) => {
      const queues = { billing: { bindings: [{ exchange: "orders", keys }] } };
      return stack.topologies({ shop: { vhost: vhost.name, exchanges: { orders: { type: "topic" } }, queues } }).up();
    };
    const run = (...args: string[]) => cli([...args, "--stack", "test"], { cwd: stack.folder, env: vhost.broker.env });

    await deploy(["order.paid"]);
    const delivered = await consume(vhost, "billing", (channel, message) => channel.ack(message));
    const prometheus = await startPrometheus(vhost.broker, (await cli(["alerts", stack.file, "--for", "1s"])).stdout);
    const held = async () =>
      (await prometheus.firing()).find(({ labels }) => labels.alertname === "RabbitMQMessagesHeld");

    await fill(vhost, "orders", 412, () => "order.payed");
    const alert = await waitFor("the alert", held);
    assert.equal(alert.annotations.command, `rabbitmq-topology peek --vhost ${vhost.name} shop.unroutable`);
    const peeked = await run(...alert.annotations.command.split(" ").slice(1));
    assert.match(peeked.stdout, /^ {2}412 × orders \/ order.payed: no binding; nearest is order.paid$/m);

    const early = await run("replay", "shop.unroutable");
    assert.equal(early.status, 1);
    assert.match(early.stdout, /^Moved 0 messages from "shop.unroutable", leaving 412\./);
    // The management API's statistics can lag behind those that Prometheus scrapes.
    await waitFor("status to report them", async () => (await run("status")).status === 1);

    await deploy(["order.paid", "order.payed"]);
    assert.equal(
      (await run("replay", "shop.unroutable")).stdout,
      'Moved 412 messages from "shop.unroutable", leaving 0.\n  412 × to "billing" through exchange "orders"\n',
    );
    await waitFor("the alert to end", async () => (await held()) === undefined);
    await waitFor("a clean status", async () => (await run("status")).status === 0);
    assert.deepEqual(
      delivered.map(({ body }) => Number(body)),
      numbers(412),
    );
    await prometheus.stop();
    await vhost.remove();
  });
});
