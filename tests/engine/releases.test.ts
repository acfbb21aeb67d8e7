// A short path through the packed package, on both ends of the supported releases of Node and Pulumi.

import assert from "node:assert/strict";
import { findNewestNode, NEWEST_NODE } from "../../dev/find-node";
import { PULUMI_RELEASES } from "../../dev/find-pulumi";
import { Unavailable } from "../../dev/system";
import { skip, Vhost } from "../support/broker";
import { installInto, pack } from "../support/packed";
import { execute } from "../support/process";
import { Stack } from "../support/stack";

describe("the packed package", () => {
  let tarball: string;
  before(async () => ({ tarball } = await pack()));

  async function walk(stack: Stack, node: number) {
    const vhost = await Vhost.create();
    const program = (name, more, theirs = true) =>
      stack.write(
        "index.ts",
        `import * as rabbitmq from "@pulumi/rabbitmq";
         import { Topology } from "rabbitmq-topology";
         const vhost = "${vhost.name}";
         export const node = parseInt(process.versions.node);
         if (${theirs}) new rabbitmq.Queue("theirs", { name: "mail", vhost, settings: { durable: true } });
         new Topology("${name}", { vhost, unroutable: { name: "lost" }, exchanges: { orders: { type: "topic" } }, ${more} });`,
      );
    const billing = 'billing: { bindings: [{ exchange: "orders", key: "paid" }], retry: { delays: ["1s"] } }';
    const both = `queues: { ${billing}, mail: { existing: true } }`;
    const UP = ["up", "--yes", "--skip-preview"];

    await program("shop", `queues: { ${billing} }`).up();
    assert.equal((await stack.outputs()).node, node);
    await vhost.publish("orders", "paid");
    await vhost.publish("", "mail");
    const before = await vhost.routes();

    await program("store", both).succeed("up", "--yes");
    assert.match(await program("store", "").fail(...UP), /removal-protected {2}queue "billing"/);
    assert.match(await program("store", both, false).fail(...UP), /resource-dropped {2}queue "mail"/);
    assert.deepEqual([await vhost.routes(), await vhost.depth("billing"), await vhost.depth("mail")], [before, 1, 1]);

    await program("store", `${both}, forceDestroy: true`).up();
    await stack.destroy();
    assert.deepEqual(await vhost.names("queues"), []);
  }

  it(`deploys, renames, refuses and destroys with SDK ${PULUMI_RELEASES.oldest.version}, on the Node that runs the tests`, async () => {
    const stack = await Stack.create();
    await installInto(stack, tarball);
    await walk(stack, parseInt(process.versions.node));
  });

  it(`does so with CLI ${PULUMI_RELEASES.newest.version} and the newest SDK, on Node ${NEWEST_NODE}`, async function () {
    const node = await findNewestNode().catch((error) => {
      if (error instanceof Unavailable) skip(this, error.message);
      throw error;
    });
    const stack = await Stack.create({ release: "newest" });
    stack.env.PATH = `${node}:${stack.env.PATH}`;
    await installInto(stack, tarball, "commonjs", { "@pulumi/pulumi": "3", "@types/node": NEWEST_NODE });
    const { stdout } = await execute("pulumi", ["version"], { env: stack.env });
    assert.equal(stdout.trim().replace(/^v/, ""), PULUMI_RELEASES.newest.version);
    await walk(stack, NEWEST_NODE);
  });
});
