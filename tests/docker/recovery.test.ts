import assert from "node:assert/strict";
import { cli, execute } from "../support/process";
import { docker, newPassword, useDockerBroker, withPortTaken } from "../support/docker";

describe("a deployed Broker", () => {
  const broker = useDockerBroker("recovery");

  it("gets a new container with its messages when the last was stopped or removed, and is destroyed with none", async () => {
    const { stack, container } = broker;
    await broker.deploy();
    await broker.publish("paid", "paid");
    for (const [mishap, said] of [
      [["stop"], /"rabbitmq-topology-recovery-broker" is not running/],
      [["rm", "--force"], /"rabbitmq-topology-recovery-broker" has been removed/],
    ] as const) {
      await docker(...mishap, container);
      const { output } = await stack.succeed("up", "--yes");
      assert.match(output, said);
      assert.match(output, /\+-1 to replace\s+\d+ unchanged/);
      assert.equal(await broker.depth("billing"), 2);
    }
    await stack.up("--refresh", "--expect-no-changes");

    await docker("rm", "--force", container);
    await stack.destroy();
    assert.notEqual((await docker("volume", "inspect", container)).status, 0);
  });

  it("names the command that starts afresh when its volume has gone too, and is destroyed while it is stopped", async () => {
    const { stack, container } = broker;
    await broker.deploy();
    for (const kind of ["container", "volume"]) await docker(kind, "rm", "--force", container);
    const [command] = /pulumi state delete .*/.exec(await stack.fail("up", "--yes", "--skip-preview"));
    const { status, output } = await execute("sh", ["-c", `${command} --yes`], { cwd: stack.folder, env: stack.env });
    assert.equal(status, 0, output);
    await stack.up();
    await broker.publish("paid");
    assert.equal(await broker.depth("billing"), 1);

    await docker("stop", container);
    await stack.destroy();
    assert.notEqual((await docker("container", "inspect", container)).status, 0);
  });

  it("previews a new password as one replacement, and checks the broker before it replaces anything", async () => {
    await broker.deploy();
    await broker.publish("paid");
    const password = newPassword();
    await broker.declare(
      { password },
      {},
      { queues: { billing: { bindings: [{ exchange: "orders", key: "settled" }] } } },
    );
    assert.match((await broker.stack.succeed("preview")).output, /orders \/ paid no longer reaches billing/);

    await broker.assertRefused({ password }, /settings-permanent {2}exchange "orders"/, { orders: { type: "direct" } });

    const output = await broker.deploy({ password });
    // The provider, `Plumbing` and `Revision` each have the password.
    assert.match(output, /~ 3 to update\s+\+-1 to replace/);
    assert.doesNotMatch(output, /Did not check|Could not read/);
    assert.equal(await broker.depth("billing"), 1);
  });

  it("moves from a default port that is taken, stays there, and refuses a taken port that was given", async () => {
    const { amqp, ...others } = broker.ports;
    await withPortTaken(5672, async () => {
      const output = await broker.deploy({ ports: others });
      broker.ports.amqp = Number(/Port 5672 is taken, so the broker's amqp port is (\d+)/.exec(output)[1]);
    });
    assert.equal((await broker.stack.outputs()).broker.amqpAddress, `amqp://127.0.0.1:${broker.ports.amqp}`);
    assert.equal(await broker.depth("billing"), 0);
    await broker.stack.up("--expect-no-changes");
    await broker.publish("typo");
    assert.match((await cli(["peek", "shop.unroutable", "--stack", broker.stack.file])).output, /typo/);

    const reason = /ports.amqp: Something else listens on 127.0.0.1:\d+\. Stop it, or give another port/;
    await withPortTaken(amqp, () => broker.assertRefused({ ports: { ...others, amqp } }, reason));
  });
});
