import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readFacts } from "../../client/facts";
import { Management } from "../../client/management";
import { readDefinitions } from "../../client/read";
import { scratchFolder, Vhost } from "../support/broker";
import { cli } from "../support/process";
import { selfSigned, tlsFront } from "../support/proxies";

describe("connecting to a broker", () => {
  let vhost: Vhost, management: Management, cwd: string;
  beforeEach(async () => {
    vhost = await Vhost.create();
    management = vhost.broker.management;
    cwd = scratchFolder();
  });
  afterEach(() => vhost.remove());

  const saveStack = (config) => writeFileSync(join(cwd, "Pulumi.prod.yaml"), JSON.stringify({ config }));
  const declaring = (name) => ({ "rabbitmq-topology:topologies": { shop: { vhost: name, queues: { billing: {} } } } });
  async function succeed(...args) {
    const { status, stdout, output } = await cli(args, { cwd });
    assert.equal(status, 0, output);
    return stdout;
  }

  it("gives a URL the stack's user, authority and vhost", async () => {
    const certificate = selfSigned();
    const url = `https://127.0.0.1:${await tlsFront(vhost.broker.ports.management, certificate)}`;
    copyFileSync(certificate.file, join(cwd, "ca.pem"));
    const login = { "rabbitmq:username": "guest", "rabbitmq:password": "guest", "rabbitmq:cacertFile": "ca.pem" };
    saveStack({ ...login, ...declaring(vhost.name) });
    await vhost.load({ queues: [{ name: "live" }] });

    const { queues, exchanges } = JSON.parse(await succeed("definitions", url, "--stack", "prod"));
    assert.deepEqual([queues.map((queue) => [queue.vhost, queue.name]), exchanges], [[[vhost.name, "live"]], []]);
  });

  it("imports from the broker of a stack that declares nothing yet", async () => {
    saveStack({
      "rabbitmq:endpoint": vhost.broker.endpoint,
      "rabbitmq:username": "guest",
      "rabbitmq:password": "guest",
    });
    await vhost.load({ exchanges: [{ name: "legacy", type: "topic" }] });
    assert.match(await succeed("import", "--stack", "prod", "--vhost", vhost.name), /legacy:/);
  });

  it("takes a URL with a login for an operation, as for check", async () => {
    await vhost.load({ queues: [{ name: "held" }] });
    await vhost.publish("", "held");
    const url = `${vhost.broker.endpoint.replace("//", "//guest:guest@")}/#/queues`;
    assert.match(await succeed("peek", "held", "--force", url, "--vhost", vhost.name), /\b1 message/);
  });

  it("leaves a vhost's settings alone when `definitions` is imported, and creates one only when asked", async () => {
    const settings = { description: "Ours", tags: ["live"], default_queue_type: "quorum" };
    await management.send("PUT", ["vhosts", vhost.name], {}, { ...settings, tags: "live" });
    const load = async (name, ...options) => {
      saveStack(declaring(name));
      await management.send(
        "POST",
        ["definitions"],
        {},
        JSON.parse(await succeed("definitions", "--stack", "prod", ...options)),
      );
    };

    await load(vhost.name);
    const { description, tags, default_queue_type } = await management.get(["vhosts", vhost.name]);
    assert.deepEqual({ description, tags, default_queue_type }, settings);
    assert.deepEqual(await vhost.names("queues"), ["billing", "billing.parked"]);

    const fresh = new Vhost(vhost.broker, `${vhost.name}-fresh`);
    await load(fresh.name, "--create-vhosts");
    assert.deepEqual(await fresh.names("queues"), ["billing", "billing.parked"]);
    await fresh.remove();
  });

  async function outsider(tags) {
    const username = `${tags}-${vhost.name}`;
    await management.send("PUT", ["users", username], {}, { password: "p", tags });
    return new Management({ endpoint: vhost.broker.endpoint, username, password: "p" });
  }

  it("names permissions as a cause, where the user has none on the vhost", async () => {
    await assert.rejects(readDefinitions(await outsider("management"), vhost.name), /permissions/);
    await assert.rejects(
      readDefinitions(management, "absent"),
      /has no vhost "absent", or user "guest" has no permissions/,
    );
  });

  it("does not take a vhost that the user can list for missing", async () => {
    const wanted = { users: false, vhost: false };
    const user = await outsider("monitoring");
    await assert.rejects(readFacts(user, vhost.name, wanted), { fault: "forbidden", message: /permissions/ });
    assert.equal((await readFacts(user, "absent", wanted)).hasVhost, false);
  });

  it("never shows an administrator with no permissions an empty vhost", async () => {
    await vhost.load({ queues: [{ name: "live" }] });
    const { queues, isLive } = await readDefinitions(await outsider("administrator"), vhost.name);
    assert.deepEqual([queues.map(({ name }) => name), isLive], [["live"], true]);
  });
});
