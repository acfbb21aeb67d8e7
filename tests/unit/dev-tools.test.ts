import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PULUMI_RELEASES } from "../../dev/find-pulumi";
import { CHECKOUT } from "../../dev/system";
import { BY_RELEASE } from "../../dev/test-jobs";
import { scratchFolder, skip } from "../support/broker";
import { execute, startScript } from "../support/process";

describe("a version that several files must state", () => {
  const read = (path: string) => readFileSync(join(CHECKOUT, path), "utf8");
  const { version, devDependencies } = JSON.parse(read("package.json"));

  it("is the package's in the plugin for other languages", () =>
    assert.equal(JSON.parse(read("plugin/package.json")).version, version));

  it("is the SDK's in the oldest Pulumi, and each Go module's in its own", () => {
    assert.equal(PULUMI_RELEASES.oldest.version, devDependencies["@pulumi/pulumi"]);
    for (const release of Object.values(PULUMI_RELEASES))
      assert.equal(/pulumi\/pkg\/v3 v(\S+)/.exec(read(`dev/go/${release.module}/go.mod`))[1], release.version);
  });
});

describe("npm test", () => {
  async function runFile(source: string) {
    const file = join(scratchFolder(), "sample.test.ts");
    writeFileSync(file, source);
    const { status, stdout } = await startScript("dev/test.ts", [file]).done;
    return { status, stdout, closing: stdout.trim().split("\n").at(-1) };
  }

  it("ends with one line that counts every test, and fails if one did", async () => {
    const { status, stdout, closing } = await runFile(
      'it("a", () => {}); it("b", () => {}); it("c", () => { throw new Error("the cause"); }); it.skip("later");',
    );
    assert.deepEqual([status, closing], [1, "2 passed, 1 failed, 1 skipped"]);
    assert.match(stdout, /- later\n[^]*Error: the cause/);
  });

  it("runs on the older brokers only files that exist", () => {
    const missing = Object.keys(BY_RELEASE).filter(
      (name) => !existsSync(join(CHECKOUT, `tests/broker/${name}.test.ts`)),
    );
    assert.deepEqual(missing, []);
  });

  it("counts a file that ends its process as a failure", async () => {
    const { status, closing } = await runFile('it("a", () => process.kill(process.pid, "SIGKILL"));');
    assert.deepEqual([status, closing], [1, "0 passed, 1 failed, 0 skipped"]);
  });
});

describe("finding a broker, on a machine that can install none", () => {
  /** With an empty cache, and nothing on PATH but a stand-in that gives its version. */
  async function find(call: string, version: string, env = {}) {
    const folder = scratchFolder();
    const bin = join(folder, "bin");
    mkdirSync(bin);
    for (const name of ["rabbitmq-server", "rabbitmqctl"])
      writeFileSync(join(bin, name), `#!/bin/sh\necho ${version}\n`, { mode: 0o755 });
    const script = `require("./dev/find-rabbitmq").${call}.then(
      ({ version }) => console.log(version), (error) => console.log(error.constructor.name, error.message))`;
    const unset = Object.fromEntries(
      ["SERIES", "SERVER_BIN", "REQUIRE_BROKERS"].map((name) => [`RABBITMQ_TOPOLOGY_${name}`, ""]),
    );
    return execute(process.execPath, ["--require", "tsx/cjs", "--eval", script], {
      cwd: CHECKOUT,
      env: { ...unset, PATH: bin, XDG_CACHE_HOME: folder, ...env },
    });
  }

  beforeEach(function () {
    if (existsSync("/usr/lib/rabbitmq/bin")) skip(this, "this machine has Debian's RabbitMQ, which is found first");
  });

  it("uses the one that is installed, and says why", async () => {
    const { stdout, stderr } = await find("findDefaultRabbitmq()", "4.1.4");
    assert.equal(stdout, "4.1.4\n");
    assert.match(stderr, /^RabbitMQ 4.3 is not installed, and .* Using RabbitMQ 4.1.4.\n$/);
  });

  it("does not pass another series off as the one asked for", async () => {
    assert.match((await find('findRabbitmq("4.3")', "4.2.5")).stdout, /^Unavailable RabbitMQ 4.3 is not/);
  });

  it("gives CI a reason to skip 4.3, and another broker, once Debian has moved on", async () => {
    const cache = scratchFolder();
    const debian = join(cache, "rabbitmq-topology", "rabbitmq-debian-forky");
    mkdirSync(debian, { recursive: true });
    writeFileSync(join(debian, "version"), "4.4.1");
    const env = { XDG_CACHE_HOME: cache, RABBITMQ_TOPOLOGY_REQUIRE_BROKERS: "1" };
    assert.match(
      (await find('findRabbitmq("4.3")', "4.2.5", env)).stdout,
      /^Unavailable .* Debian forky has 4.4.1 now/,
    );
    assert.equal((await find("findDefaultRabbitmq()", "4.2.5", env)).stdout, "4.2.5\n");
  });

  it("gives CI a failure, and no reason to skip", async function () {
    if (process.platform !== "linux") skip(this, "only Linux has builds to install");
    const { stdout } = await find('findRabbitmq("4.3")', "4.2.5", { RABBITMQ_TOPOLOGY_REQUIRE_BROKERS: "1" });
    assert.match(stdout, /^Error RabbitMQ 4.3 is not installed, and installing it from Debian forky needs root/);
  });
});
