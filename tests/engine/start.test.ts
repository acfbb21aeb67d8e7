import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { LocalBroker } from "../../dev/local-broker";
import { CHECKOUT } from "../../dev/system";
import { atExit, scratchFolder } from "../support/broker";
import { execute } from "../support/process";

describe("the npm scripts", () => {
  const folder = join(scratchFolder(), "dev");
  const npm = (args: string[], env = {}) =>
    execute("npm", ["--silent", ...args], { cwd: CHECKOUT, env: { RABBITMQ_TOPOLOGY_DEV_FOLDER: folder, ...env } });
  const gitStatus = async () =>
    (await execute("git", ["status", "--porcelain", "--", "Pulumi.*", ".pulumi"], { cwd: CHECKOUT })).output;
  let statusBefore, endpoint;

  async function assertStarts(env = {}) {
    const { status, stdout, output } = await npm(["start"], env);
    assert.equal(status, 0, output);
    assert.match(stdout, /good +order.paid +consumed from billing\n/);
    assert.match(stdout, /mistyped +order.payed +kept in shop.unroutable\n/);
    assert.match(stdout, /always failing +order.paid +kept in billing.parked, after 4 attempts\n/);
    endpoint = /Management: (\S+)/.exec(stdout)[1];
    assert.equal((await fetch(endpoint)).status, 200);
    return output;
  }

  before(async () => {
    statusBefore = await gitStatus();
    atExit(() => npm(["stop"]));
  });

  it("start deploys dev and shows where three messages end, whatever broker the environment names", async () => {
    const output = await assertStarts({ RABBITMQ_ENDPOINT: "http://127.0.0.1:1" });
    assert.equal(/RabbitMQ runs as a local process/.test(output), existsSync(join(folder, "broker")));
  });

  it("start works again after the broker has died, as in a reboot", async () => {
    if (existsSync(join(folder, "broker"))) await new LocalBroker(join(folder, "broker")).stop("SIGKILL");
    else await execute("docker", ["kill", "rabbitmq-topology-dev-broker"]);
    await assertStarts();
  });

  it("pulumi runs on the same stack, unless the caller's environment names another backend", async () => {
    const preview = await npm(["run", "pulumi", "--", "preview", "--expect-no-changes"]);
    assert.equal(preview.status, 0, preview.output);
    const stacks = async (env) =>
      JSON.parse((await npm(["run", "pulumi", "--", "stack", "ls", "--json"], env)).stdout).map(({ name }) => name);
    assert.deepEqual(await stacks({}), ["dev"]);
    assert.deepEqual(await stacks({ PULUMI_BACKEND_URL: `file://${scratchFolder()}` }), []);
  });

  it("stop removes what start made, and the checkout is as it was", async () => {
    assert.equal((await npm(["stop"])).status, 0);
    await assert.rejects(fetch(endpoint));
    assert.ok(!existsSync(folder));
    assert.equal(await gitStatus(), statusBefore);
  });
});
