import assert from "node:assert/strict";
import { skip } from "../support/broker";
import { docker, needDocker, withPortTaken } from "../support/docker";
import { npmScripts } from "../support/npm-scripts";

const NAME = "rabbitmq-topology-dev-broker";
const exists = async (kind: string) => (await docker(kind, "inspect", NAME)).status === 0;

describe("the npm scripts, in Docker", () => {
  it("start again whatever became of the container, on a port that is free, and stop removes it all", async function () {
    needDocker(this);
    if (await exists("volume")) skip(this, "this Docker engine has a dev broker, which the test would remove");
    const { start, stop } = npmScripts();
    await withPortTaken(5672, async () => {
      const { amqp, output } = await start();
      assert.doesNotMatch(output, /local process/);
      assert.notEqual(new URL(amqp).port, "5672");
    });

    await docker("kill", NAME);
    await start();
    await docker("rm", "--force", NAME);
    await start();
    for (const kind of ["container", "volume"]) await docker(kind, "rm", "--force", NAME);
    await start();

    await stop();
    assert.deepEqual([await exists("container"), await exists("volume")], [false, false]);
  });
});
