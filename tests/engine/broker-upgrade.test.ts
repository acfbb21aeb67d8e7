// What a Broker does before it replaces its container, as far as that needs no Docker.

import assert from "node:assert/strict";
import { join } from "node:path";
import { reviewUpgrade } from "../../components/internal/broker-upgrade";
import { planBroker } from "../../model/declaration/broker";
import { needSeries, privateBroker, scratchFolder, Vhost } from "../support/broker";
import { LocalContainer } from "../support/container";
import { COMPONENTS, Stack } from "../support/stack";

describe("a Broker's upgrade", () => {
  it("takes data from 3.13 to 4.3 only by way of 4.2, with its feature flags and its messages", async function () {
    await needSeries(this, "3.13", "4.2", "4.3");
    const volume = await privateBroker({ series: "3.13" });
    const vhost = await new Vhost(volume, "/").load({
      queues: ["classic", "quorum"].map((type) => ({ name: type, arguments: { "x-queue-type": type } })),
    });
    for (const queue of ["classic", "quorum"]) await vhost.publish("", queue, `kept in ${queue}`);
    await vhost.close();

    // A floating tag, so that only the broker can say what wrote the data.
    const running = { access: volume.management.access, hostname: "localhost" };
    const review = () => reviewUpgrade({ image: "rabbitmq:management", hasPlugin: false, running }, planBroker({}));
    await assert.rejects(review(), /skips a series: RabbitMQ 3\.13\.\d+ wrote .* "rabbitmq:4.2-management"/);

    const disabledFlags = async (management) =>
      (await management.get(["feature-flags"]))
        .filter(({ state, stability }) => stability === "stable" && state !== "enabled")
        .map(({ name }) => name);
    await volume.restartOn("4.2");
    const { warnings, prepare } = await review();
    assert.deepEqual(warnings, []);
    assert.ok((await disabledFlags(volume.management)).includes("khepri_db"), "a preview enables nothing");
    await prepare();
    await volume.stop();

    const container = await new LocalContainer(volume, {}, "4.3").start();
    assert.match((await container.management().get(["overview"])).rabbitmq_version, /^4\.3\./);
    assert.deepEqual(await disabledFlags(container.management()), []);
    for (const queue of ["classic", "quorum"])
      assert.equal((await vhost.take(queue)).content.toString(), `kept in ${queue}`);
    await vhost.close();
    await container.stop();
  });

  it("reads a component's last outputs from the engine, secrets too, even once it is registered again", async () => {
    const stack = await Stack.create({ broker: null });
    stack.program(`
      const { stackState } = require(${JSON.stringify(join(COMPONENTS, "internal/stack-state"))});
      const note = new pulumi.ComponentResource("test:index:Note", "note");
      exports.seen = note.urn.apply(
        async (urn) => (await stackState()).find((resource) => resource.urn === urn)?.outputs.runs ?? 0,
      );
      note.registerOutputs({ runs: pulumi.secret(exports.seen.apply((runs) => runs + 1)) });
    `);
    for (const earlierRuns of [0, 1]) {
      await stack.up();
      assert.equal((await stack.outputs()).seen, earlierRuns);
    }
  });

  it("is refused before any resource is made, if an open address gets the password guest as a secret", async () => {
    const stack = await Stack.create({ broker: null, env: { DOCKER_HOST: `unix://${scratchFolder()}/none.sock` } });
    stack.program(`
      const { provider } = new ours.Broker("open", { address: "0.0.0.0", password: pulumi.secret("guest") });
      new ours.WorkQueue("mail", {}, { provider });
    `);
    const output = await stack.fail("up", "--yes", "--skip-preview");
    assert.match(output, /error: "open" has 1 problem:\s+address: "0.0.0.0" would open RabbitMQ's default password/);
    assert.doesNotMatch(output, /docker:|^\s+at /m);
  });
});
