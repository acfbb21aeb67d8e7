import assert from "node:assert/strict";
import { Vhost } from "../support/broker";
import { Stack } from "../support/stack";

describe("a run with --debug", () => {
  const secret = "kept-in-the-state";
  const password = "only-in-the-config";
  let vhost: Vhost, stack: Stack, output: string;

  before(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
    await vhost.broker.management.send("PUT", ["users", "logged"], {}, { password, tags: "policymaker" });
    await vhost.api("PUT", "permissions", ["logged"], { configure: ".*", write: ".*", read: ".*" });
    await stack
      .config({ "rabbitmq:username": "logged" })
      .succeed("config", "set", "--secret", "rabbitmq:password", password);
    stack.program(`
      const watched = () => [pulumi.log.debug, require("@pulumi/pulumi/runtime/debuggable").debuggablePromise, Error.prepareStackTrace, Error.stackTraceLimit];
      const before = watched();
      const shop = new ours.Topology("shop", { vhost: "${vhost.name}", queues: { billing: {} } });
      // The SDK cannot decode a state that has one.
      exports.emptyFile = new pulumi.asset.StringAsset("");
      exports.untouched = shop.urn.apply(() => watched().every((one, at) => one === before[at]));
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

  it("does not log the broker's password, which our resources use", () => {
    assert.match(output, /RegisterResource RPC finished: resource:shop:revision/);
    assert.ok(!output.includes(password));
  });

  it("finds nothing changed in the SDK or in Error", () => assert.match(output, /untouched *: true/));
});
