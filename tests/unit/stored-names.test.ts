// What users have in their state and on their brokers. A change here replaces or deletes their queues.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import * as ours from "../../components";
import { currentRun } from "../../components/internal/run";
import { canonicalJson } from "../../model/rabbitmq/definitions";

/** Declares `program` on mocks, and gives each resource's parent, type, name and options on a line. */
async function stored(program: () => void) {
  const lines: string[] = [];
  const inputsByName = new Map();
  const newResource = ({ name, inputs }) => (inputsByName.set(name, inputs), { id: name, state: inputs });
  await pulumi.runtime.setMocks({ newResource, call: () => ({}) }, "project", "stack");

  // Mocks show neither parents nor options; a transformation sees both.
  const seen = [];
  await pulumi.runtime.runInPulumiStack(async () => {
    pulumi.runtime.registerStackTransformation((resource) => void seen.push(resource));
    program();
  });
  for (const { type, name, opts, resource } of seen) {
    await new Promise((resolve) => resource.urn.apply(resolve));
    const parent = seen.find((other) => other.resource === opts.parent)?.name ?? "-";
    const flags = ["protect", "retainOnDelete"].filter((flag) => opts[flag]).join("+") || "-";
    lines.push([parent, type, name, flags].join(" | "));
  }
  return { lines: lines.sort(), inputsByName };
}

describe("what is stored", () => {
  it("keeps its type tokens, logical names, parents, options and arguments", async () => {
    const { lines } = await stored(() => {
      new ours.Topology("shop", {
        vhost: "shop",
        createVhost: true,
        exchanges: { orders: { type: "headers", redelivery: { window: 1 } } },
        queues: {
          "bill:ing": { bindings: [{ exchange: "orders", headers: { a: 5 } }], retry: { delays: ["60s"] }, ttl: "1h" },
        },
        applications: { app: { password: "p", consumesFrom: ["bill:ing"] } },
      });
      new ours.UnroutableExchange("lost", { prefix: "p_" });
      new ours.PrimaryExchange("live", { existing: true });
      new ours.RedeliveryChain("again", { exchange: "live", plugin: true, window: 1 });
      new ours.WorkQueue("mail", { type: "classic", bindings: [{ exchange: "live", key: "k" }] });
    });
    const plans = currentRun().members.map(({ plan }) => plan);
    const objects = plans.flatMap((plan) => plan.objects.map(({ kind, object }) => `${kind} ${canonicalJson(object)}`));
    const all = [...lines, ...objects.sort()];
    assert.deepEqual(all, readFileSync(join(__dirname, "../fixtures/stored-names.txt"), "utf8").trimEnd().split("\n"));
  });

  it("keeps a broker's names, and its container on loopback with lasting data", async () => {
    const { lines, inputsByName } = await stored(() => new ours.Broker("broker", { password: "not-a-real-one" }));
    assert.deepEqual(lines, [
      "- | rabbitmq-topology:index:Broker | broker | -",
      "broker | docker:index/container:Container | broker:container | -",
      "broker | docker:index/remoteImage:RemoteImage | broker:image | -",
      "broker | docker:index/volume:Volume | broker:data | protect",
      "broker | pulumi:providers:rabbitmq | broker:provider | -",
    ]);
    const { ports, hostname, restart, volumes, uploads } = inputsByName.get("broker:container");
    assert.deepEqual(
      ports.map(({ ip, external }) => `${ip}:${external}`),
      ["127.0.0.1:5672", "127.0.0.1:15672", "127.0.0.1:15692"],
    );
    assert.deepEqual(
      [hostname, restart, volumes],
      ["rabbitmq", "unless-stopped", [{ volumeName: "project-stack-broker", containerPath: "/var/lib/rabbitmq" }]],
    );
    assert.ok(pulumi.runtime.isRpcSecret(uploads));
    assert.ok(pulumi.runtime.isRpcSecret(inputsByName.get("broker:provider").password));
    assert.deepEqual(inputsByName.get("broker"), {});
  });

  it("is judged by the image of the Broker that it goes on", async () => {
    const { inputsByName } = await stored(() => {
      const { provider } = new ours.Broker("broker", { image: "rabbitmq:4.2.8-management" });
      new ours.WorkQueue("old", { type: "classic", arguments: { "x-queue-version": 1 } }, { provider });
    });
    assert.ok(inputsByName.has("old:queue:old"));
  });

  it("gives a retrying queue with one binding two resources", async () => {
    const count = async (queues) =>
      (await stored(() => new ours.Topology("shop", { exchanges: { orders: { type: "topic" } }, queues }))).lines
        .length;
    const billing = { bindings: [{ exchange: "orders" }], retry: { delays: ["1s", "2s", "3s"] }, ttl: "1h" };
    assert.equal((await count({ billing })) - (await count({})), 2);
  });
});
