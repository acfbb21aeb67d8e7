import assert from "node:assert/strict";
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { Vhost } from "../support/broker";
import { cli } from "../support/process";
import { HIDDEN_HOST, httpProxy, redirectTo, selfSigned, socksProxy, tlsFront } from "../support/proxies";
import { Stack } from "../support/stack";

/** From 3.3.11 the SDK's own class lets the endpoint, the user and the password be left out, as this one does. */
const PROVIDER = `class Provider extends pulumi.ProviderResource {
  constructor(name, args) {
    const unset = { endpoint: undefined, username: undefined, password: undefined };
    super("rabbitmq", name, { ...unset, ...args }, { version: require("@pulumi/rabbitmq/package.json").version });
  }
}
Provider.__pulumiType = "rabbitmq";`;

describe("what works for the provider", () => {
  let vhost: Vhost;
  beforeEach(async () => (vhost = await Vhost.create()));
  afterEach(() => vhost.remove());

  it("works for the broker check, in a preview and in up", async () => {
    const port = vhost.broker.ports.management;
    const securePort = await tlsFront(port, selfSigned());
    const [plain, tunnel, socks] = await Promise.all([
      httpProxy(port),
      httpProxy(securePort, { tunnels: true }),
      socksProxy(port),
    ]);
    const login = { username: "guest", password: "guest" };
    const routes = {
      "no-connect": { ...login, endpoint: `http://${HIDDEN_HOST}`, proxy: plain.url },
      socks: { ...login, endpoint: `http://${HIDDEN_HOST}`, proxy: socks.url },
      "http-variable": { ...login, endpoint: `http://${HIDDEN_HOST}` },
      "https-variable": { ...login, endpoint: `https://${HIDDEN_HOST}`, insecure: true },
      redirect: { ...login, endpoint: await redirectTo(vhost.broker.endpoint) },
      "password-variable": { endpoint: vhost.broker.endpoint, username: "guest" },
      "all-variables": {},
    };
    const names = Object.keys(routes).sort();
    const stack = await Stack.create({
      env: { HTTP_PROXY: plain.url, HTTPS_PROXY: tunnel.url, NO_PROXY: "other.invalid" },
    });
    stack.program(`${PROVIDER}
      for (const [name, args] of Object.entries(${JSON.stringify(routes)})) {
        const provider = new (args.password ? rabbitmq.Provider : Provider)(name, args);
        new ours.PrimaryExchange(name, { vhost: "${vhost.name}", existing: true, protect: false,
          unroutable: { exchange: "kept", existing: true } }, { provider });
      }`);
    await vhost.load({
      exchanges: [{ name: "kept", type: "fanout" }],
      queues: [{ name: "kept" }],
      bindings: [{ source: "kept", destination: "kept" }],
    });

    // Only a look at the broker can find that an exchange is missing.
    const missing = await stack.fail("preview");
    assert.match(missing, /existing-missing/);

    await vhost.load({ exchanges: names.map((name) => ({ name, type: "topic" })) });
    const { output } = await stack.succeed("up", "--yes");
    assert.doesNotMatch(output, /(Could|Did) not/);
    assert.deepEqual(
      await vhost.names("policies"),
      names.map((name) => `${name}.unroutable`),
    );
  });

  it("is never the environment's broker in place of one that is not known yet", async () => {
    const { url, seen } = await httpProxy(vhost.broker.ports.management);
    const stack = await Stack.create({ env: { RABBITMQ_ENDPOINT: url } });
    stack.program(`${PROVIDER}
      const endpoint = new rabbitmq.VHost("v", { name: "never-created" }).id.apply(() => "${vhost.broker.endpoint}");
      const provider = new Provider("p", { endpoint });
      new ours.WorkQueue("q", {}, { provider });`);
    await stack.succeed("preview");
    assert.deepEqual(seen, []);
  });

  it("includes a program in a subfolder, which reads the stack as the command line does", async () => {
    const stack = await Stack.create();
    mkdirSync(join(stack.folder, "src"));
    renameSync(join(stack.folder, "index.js"), join(stack.folder, "src/index.js"));
    const retry = { delays: ["1s"] };
    const queues = { kept: { retry }, plain: { retry }, swapped: { retry }, gone: {} };
    stack.write("Pulumi.yaml", "name: shop\nruntime: nodejs\nmain: src/index.js\n");
    await stack.succeed("stack", "init", "test");
    stack.write("shared.yaml", JSON.stringify({ shop: { vhost: vhost.name, queues }, other: { queues: { no: {} } } }));
    const own = {
      kept: null,
      plain: { retry: null },
      swapped: { retry: { backoff: { first: "2s", attempts: 2 } } },
      gone: false,
    };
    stack.topologies(
      { shop: { queues: own }, other: false },
      { "rabbitmq-topology:extends": "shared.yaml", broker: "kafka" },
    );

    const printed = JSON.parse((await cli(["definitions", "--stack", "test"], { cwd: stack.folder })).stdout);
    await stack.up();
    const expected = [
      "kept",
      "kept.parked",
      "kept.wait.1.1s",
      "plain",
      "plain.parked",
      "swapped",
      "swapped.parked",
      "swapped.wait.1.2s",
    ];
    assert.deepEqual(await vhost.names("queues"), expected);
    assert.deepEqual(printed.queues.map(({ name }) => name).sort(), expected);
  });
});
