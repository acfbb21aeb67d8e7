import assert from "node:assert/strict";
import { report } from "../support/operations";
import { accepting, asQuorum, plain, PlainProgram, STYLES, topology } from "../support/plain-programs";
import { COMPONENTS, Stack } from "../support/stack";

const ALL = plain("exchange", "queue", "binding");
const EXISTING = { queues: { billing: { existing: true } }, protect: false };
const BOUND = {
  queues: { billing: { existing: true, bindings: [{ exchange: "orders", key: "paid", existing: true }] } },
  protect: false,
};

describe("plain resources beside a component", () => {
  let program: PlainProgram;
  async function deploy(style = "synchronous", ours = topology(EXISTING)) {
    program = await PlainProgram.create(style);
    await program.write(ALL).up();
    await program.startTraffic();
    await program.write(ALL, ours).up();
  }
  afterEach(() => program.remove());

  for (const style of Object.keys(STYLES)) {
    it(`are not replaced while it needs them, in the ${style} program`, async () => {
      await deploy(style);
      await program
        .write(asQuorum(ALL), topology(EXISTING))
        .assertRefused(
          /resource-replaced {2}queue "billing"\s+.*today type is "classic", not "quorum"\. "billing" holds [1-9]/,
        );
      await program.assertAllKept();
    });
  }

  it("may come from its outputs, or be renamed with an alias, but not without one", async () => {
    await deploy();
    await program.write("", `const shop = ${topology(EXISTING)} shop.vhost.apply(() => { ${ALL} });`).up();

    const renamed = (opts) =>
      ALL.replace('"billing-queue"', '"team-billing"').replace("{ durable: true } })", `{ durable: true } }, ${opts})`);
    await program
      .write(renamed("{}"), topology(EXISTING))
      .assertRefused(/resource-dropped.*\n.*"billing-queue".*\n.*give it an alias/);
    // That up left both resources in the state, and the engine now passes over the alias.
    await program.write(renamed('{ aliases: [{ name: "billing-queue" }] }'), topology(EXISTING)).up();
    const parent = (name, opts = "{}") =>
      `parent: new pulumi.ComponentResource("acme:index:Team", "${name}", {}, ${opts})`;
    await program
      .write(renamed(`{ ${parent("team")}, aliases: [{ parent: pulumi.rootStackResource }] }`), topology(EXISTING))
      .up();
    const inherited = renamed(`{ ${parent("squad", '{ aliases: [{ name: "team" }] }')} }`).replace(
      "team-billing",
      "squad-billing",
    );
    await program.write(inherited, topology(EXISTING)).up();
    await program.assertAllKept();
  });

  it("are not replaced along with one that their arguments name", async () => {
    program = await PlainProgram.create();
    const withFailures = (settings) =>
      `const failed = new rabbitmq.Queue("failed", { name: "failed", vhost, settings: ${settings} });` +
      ALL.replace(
        "{ durable: true }",
        '{ durable: true, arguments: { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": failed.name } }',
      );
    await program.write(withFailures("{ durable: true }")).up();
    await program.startTraffic();
    await program
      .write(withFailures('{ durable: true, arguments: { "x-queue-type": "quorum" } }'), topology(EXISTING))
      .assertRefused(/resource-replaced {2}queue "billing"\s+.*its arguments name the queue "failed"/);
    await program.assertAllKept();
  });

  it("stop the preview if one is to be replaced before the package is loaded", async () => {
    await deploy();
    const late = (theirs) =>
      program.stack.write(
        "index.js",
        `require("tsx/cjs");
         const rabbitmq = require("@pulumi/rabbitmq"), vhost = "${program.vhost.name}";
         ${theirs}
         billing.urn.apply(() => { const ours = require(${JSON.stringify(COMPONENTS)}); ${topology(EXISTING)} });`,
      );
    assert.match(await late(asQuorum(ALL)).fail("up", "--yes"), /resource-replaced {2}queue "billing"/);
    await late(asQuorum(ALL).replace("quorum", "classic")).succeed("up", "--yes");
    await program.assertAllKept();
  });

  it("survive a refresh after migrate has changed their queue, and then ask for its new settings", async () => {
    await deploy();
    const { stack, vhost } = program;
    await report(vhost, ["migrate", "--all-classic", "--pause", "--yes"]);
    await stack.up("--refresh");
    await program.assertRefused(
      /resource-replaced.*\s.*today type is "quorum", not "classic".*\s+.*give the resource what the broker has/,
    );
    await program.write(asQuorum(ALL), topology(EXISTING)).up();
    await program.assertAllKept({ mayDuplicate: true });
  });

  it("keep a binding that the component declared too, when it drops that or goes", async () => {
    await deploy("synchronous", topology(BOUND));
    await program.write(ALL, topology(EXISTING)).up();
    await program.write(ALL, topology(BOUND)).up();
    await program.write(ALL).up();
    await program.assertAllKept();
  });

  it("are kept from --continue-on-error and --target, and when the program throws", async () => {
    await deploy();
    const { stack } = program;
    const up = (...flags) => stack.pulumi("up", "--yes", "--skip-preview", ...flags);
    program.write(plain("exchange"), topology(EXISTING));
    for (const flags of [["--continue-on-error"], ["--target", "**billing-queue", "--target-dependents"]])
      assert.match((await up(...flags)).output, /resource-dropped/);

    program.write(plain("exchange"), `${topology(EXISTING)} throw new Error("a typo");`);
    assert.doesNotMatch((await up()).output, /resource-dropped/);

    program.write(plain("exchange"), topology({ ...EXISTING, ...accepting("resource-dropped", "billing") }));
    await up("--target", "**Topology::shop");
    await program.up();
    await program.write(plain("exchange"), topology(EXISTING)).up();
    await program.assertAllKept();
  });

  it("keep a user that is listed as existing, and hand over a policy and permissions", async () => {
    program = await PlainProgram.create();
    const user = `${program.vhost.name}-biller`;
    const theirs = `
      const { name } = new rabbitmq.User("biller", { name: "${user}", password: "their-own" });
      new rabbitmq.Permissions("rights", { user: name, vhost, permissions: { configure: "", write: "", read: ".*" } });
      new rabbitmq.Policy("lazy", { name: "limit", vhost, policy: { pattern: "^x$", applyTo: "queues", priority: 1, definition: { "max-length": "5" } } });`;
    await program.write(theirs).up();
    const args = {
      queues: { mail: {} },
      applications: { [user]: { existing: true, consumesFrom: ["mail"] } },
      policies: { limit: { pattern: "^x$", applyTo: "queues", priority: 1, definition: { "max-length": 5 } } },
    };
    await program.write(theirs, topology(args)).up();
    await program.write(theirs, topology({ ...args, applications: {} })).up();
    assert.equal((await program.vhost.api("GET", "permissions", [user])).user, user);

    await program.write("", topology(args)).assertRefused(/resource-dropped {2}user "plain-\d+-biller"/);
    await program.write("", topology({ ...args, ...accepting("resource-dropped", user) })).up();
    await program.write("", topology(args)).up();
    assert.equal((await program.vhost.api("GET", "permissions", [user])).read, "^(?:mail)$");
    assert.ok((await program.vhost.names("policies")).includes("limit"));
  });

  it("do not hold up an inline run in which a resource fails", async () => {
    await deploy("inline");
    const failing = `new rabbitmq.Queue("wrong", { name: "wrong", vhost: "missing", settings: {} });`;
    const { status, output } = await program.write(`${ALL} ${failing}`, topology(EXISTING)).run("up");
    assert.equal(status, 1, output);
    assert.doesNotMatch(output, /resource-dropped/);
  });

  it("end an inline run that is refused, although they wait for what was held back", async () => {
    await deploy("inline");
    const waiting = `const { resources } = new ours.WorkQueue("mail", { vhost, bindings: [{ exchange: "absent", existing: true, key: "k" }] });
      new rabbitmq.Binding("mine", { vhost, source: "amq.topic", destination: resources.queues.mail.name, destinationType: "queue" });`;
    await program.write(ALL, `${topology(EXISTING)} ${waiting}`).assertRefused(/existing-missing {2}exchange "absent"/);
    await program
      .write("", `${topology(EXISTING)} ${asQuorum(ALL)}`)
      .assertRefused(/resource-replaced {2}queue "billing"/);
  });

  it("are known to a component that is served to another language", async () => {
    program = await PlainProgram.create();
    const { stack } = program;
    stack.servePlugin();
    // As in another language, the program itself loads nothing of ours.
    const write = (theirs, args) =>
      stack.write(
        "index.js",
        `const pulumi = require("@pulumi/pulumi"), rabbitmq = require("@pulumi/rabbitmq"), vhost = "${program.vhost.name}";
         ${theirs}
         new pulumi.ComponentResource("rabbitmq-topology:index:Topology", "shop", { vhost, ...${JSON.stringify(args)} }, {}, true);`,
      );
    await program.write(asQuorum(ALL)).up();
    await program.startTraffic();
    await write(asQuorum(ALL), EXISTING).succeed("up", "--yes");
    assert.match(await write(ALL, EXISTING).fail("preview"), /resource-replaced {2}queue "billing"/);
    const refusal = await write(plain("exchange"), EXISTING).fail("up", "--yes", "--skip-preview");
    assert.match(refusal, /resource-dropped[^]*dependsOn/);
    await write(plain("exchange"), { ...EXISTING, ...accepting("resource-dropped", "billing") }).up();
    await write(plain("exchange"), EXISTING).up();
    await program.assertAllKept();
  });
});

describe("a state that cannot be read", () => {
  /** The engine's answer fails the first `times`, as a backend's does. */
  const failing = (times) => `
    const monitor = pulumi.runtime.getMonitor(), ask = monitor.invoke.bind(monitor);
    let failures = 0;
    monitor.invoke = (request, answer) => (failures++ < ${times} ? answer(new Error("503 from the backend")) : ask(request, answer));
    new ours.WorkQueue("mail", { vhost });`;

  it("is tried again, and then stops the run", async () => {
    const program = await PlainProgram.create();
    await program.write("", failing(Infinity)).assertRefused(/Cannot read the stack's state.*503 from the backend/);
    assert.deepEqual(await program.vhost.names("queues"), []);
    await program.write("", failing(2)).up();
    assert.deepEqual(await program.vhost.names("queues"), ["mail", "mail.parked"]);
  });

  it("is read under the stack's own name, in a backend from before projects", async () => {
    const stack = await Stack.create({ env: { PULUMI_DIY_BACKEND_LEGACY_LAYOUT: "1" } });
    assert.match((await stack.program(`new ours.WorkQueue("mail");`).succeed("preview")).output, /queue mail is new/);
  });
});
