import assert from "node:assert/strict";
import { freePort } from "../../dev/system";
import { Vhost } from "../support/broker";
import { Stack } from "../support/stack";

const UP = ["up", "--skip-preview", "--yes"];

describe("a run that cannot work", () => {
  let vhost: Vhost, stack: Stack;
  const shop = () => ({ shop: { vhost: vhost.name, exchanges: { orders: { type: "topic" } } } });

  /** The run failed with one error and no stack trace, and changed nothing on the broker. */
  async function assertRefused(args: string[], ...expected: RegExp[]) {
    const output = await stack.fail(...args);
    for (const pattern of expected) assert.match(output, pattern);
    assert.doesNotMatch(output, /^\s+at .*:\d+|unhandled|serializing|rabbitmq:index/m);
    assert.equal(output.slice(output.indexOf("Diagnostics")).split(new RegExp(expected[0].source)).length, 2, output);
    assert.deepEqual([await vhost.names("queues"), await vhost.names("exchanges")], [[], []]);
    return output;
  }

  before(async () => {
    [vhost, stack] = await Promise.all([Vhost.create(), Stack.create()]);
  });
  after(() => vhost.remove());

  it("lists every problem in the config before anything is registered", async () => {
    const queues = {
      "a@b": null,
      billing: { bindings: [{ exchange: "nowhere" }], retry: { delays: ["5 parsecs"] }, colour: "red" },
    };
    stack.topologies({ ...shop(), zoo: { vhost: vhost.name, queues } });
    const output = await assertRefused(
      ["preview"],
      /The stack's config has 4 problems/,
      /topologies.zoo.queues.billing.retry.delays\[0\]: "5 parsecs" is not a duration/,
      /topologies.zoo.queues.billing.colour: Unknown key/,
      /topologies.zoo.queues\["a@b"\]: "a@b" contains "@"/,
      /topologies.zoo.queues.billing.bindings\[0\].exchange: There is no exchange "nowhere"/,
    );
    assert.doesNotMatch(output, /index:Topology/);
  });

  it("stops on an error that check finds, until it is accepted", async () => {
    const careless = {
      vhost: vhost.name,
      exchanges: { dead: { type: "fanout", unroutable: { enabled: false } } },
      queues: { q: { deadLetter: { exchange: "dead" } } },
    };
    stack.topologies({ careless });
    await assertRefused(UP, /error {2}dead-letter-unroutable {2}queue "q"/);
    await stack
      .topologies({
        careless: { ...careless, accept: [{ rule: "dead-letter-unroutable", name: "q", reason: "Bound by hand." }] },
      })
      .succeed("preview");
  });

  it("says that the broker is unreachable: a warning in a preview, an error in an update", async () => {
    stack.topologies(shop(), { "rabbitmq:endpoint": `http://127.0.0.1:${await freePort()}` });
    assert.match(
      (await stack.succeed("preview")).output,
      /Could not read the broker.*Cannot reach the broker at http:\/\/127.0.0.1/,
    );
    await assertRefused(UP, /Cannot reach the broker at http:\/\/127.0.0.1:\d+: connect ECONNREFUSED/);
  });

  it("says that the password is wrong, without showing it", async () => {
    stack.topologies(shop(), { "rabbitmq:password": "not-the-password" });
    assert.doesNotMatch(
      await assertRefused(["preview"], /refused user "guest": wrong username or password/),
      /not-the-password/,
    );
  });

  it("refuses an endpoint that the provider would misread", async () => {
    stack.topologies(shop(), { "rabbitmq:endpoint": `${vhost.broker.endpoint}/api` });
    await assertRefused(["preview"], /The endpoint ends in/);
  });

  it("refuses an Output where a plain value is needed", async () => {
    stack.config({}).program(`new ours.WorkQueue("q", { bindings: [{ exchange: pulumi.output("orders") }] });`);
    await assertRefused(["preview"], /bindings\[0\].exchange: This must be a plain value/);
  });

  it("refuses two components that declare one object", async () => {
    stack.program(`for (const name of ["a", "b"]) new ours.WorkQueue(name, { name: "q", vhost: "${vhost.name}" });`);
    await assertRefused(["preview"], /"b" has 1 problem/, /is also declared by the component "a"/);
  });
});
