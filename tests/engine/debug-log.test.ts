import assert from "node:assert/strict";
import { Vhost } from "../support/broker";
import { Stack } from "../support/stack";

describe("a run with --debug", () => {
  const secret = "kept-in-the-state";
  let vhost: Vhost, stack: Stack, output: string;

  before(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
    stack.program(`
      new ours.Topology("shop", { vhost: "${vhost.name}", queues: { billing: {} } });
      // The SDK cannot decode a state that has one.
      exports.emptyFile = new pulumi.asset.StringAsset("");
      exports.token = pulumi.secret("${secret}");`);
    await stack.up();
    ({ output } = await stack.up("--debug"));
  });
  after(() => vhost.remove());

  it("neither logs nor stores in clear a secret of the state that it reads", async () => {
    assert.ok((await stack.succeed("stack", "export", "--show-secrets")).stdout.includes(secret));
    assert.doesNotMatch(output, /Cannot read the stack's state/);
    assert.ok(!output.includes(secret));
    assert.ok(!(await stack.succeed("stack", "export")).stdout.includes(secret));
  });

  it("has the SDK's three lines for each resource, in their order", async () => {
    const diagnostics = output.slice(output.indexOf("Diagnostics:"));
    const children = (await stack.resources()).filter(({ type }) => type.startsWith("rabbitmq:"));
    assert.ok(children.length > 5);
    for (const { urn, type } of children) {
      const name = urn.split("::").slice(3).join("::");
      const places = [
        `Registering resource: t=${type}, name=${name},`,
        `RegisterResource RPC prepared: t=${type}, name=${name}\n`,
        `RegisterResource RPC finished: resource:${name}[${type}]`,
      ].map((line) => diagnostics.indexOf(line));
      assert.ok(places[0] >= 0 && places[0] < places[1] && places[1] < places[2], `${name}: ${places}`);
    }
  });
});
