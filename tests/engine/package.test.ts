import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../../dev/system";
import { privateBroker, scratchFolder, Vhost } from "../support/broker";
import { execute } from "../support/process";
import { PAGES, samples } from "../support/samples";
import { Stack } from "../support/stack";

async function succeed(cwd: string, command: string, ...args: string[]) {
  const result = await execute(command, args, { cwd });
  assert.equal(result.status, 0, result.output);
  return result.stdout;
}

describe("the package", () => {
  const { devDependencies } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
  const repository = scratchFolder();
  let tarball: string, packed: string[];

  // A repository of the files as they are now, so that uncommitted work is tested too.
  before(async () => {
    const files = await succeed(CHECKOUT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
    for (const file of files.split("\0").filter((name) => name !== "" && existsSync(join(CHECKOUT, name)))) {
      cpSync(join(CHECKOUT, file), join(repository, file));
    }
    for (const args of [
      ["init"],
      ["add", "."],
      ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "test"],
    ]) {
      await succeed(repository, "git", ...args);
    }
    symlinkSync(join(CHECKOUT, "node_modules"), join(repository, "node_modules"));
    const [{ filename, files: contents }] = JSON.parse(await succeed(repository, "npm", "pack", "--json", "--silent"));
    [tarball, packed] = [join(repository, filename), contents.map(({ path }) => path)];
  });

  it("ships only what users need", () => {
    const others = packed.filter(
      (path) => !/^dist\/(cli|client|components|model|operations)\/.*\.(js|d\.ts)$/.test(path),
    );
    assert.deepEqual(others.sort(), ["CHANGELOG.md", "LICENSE", "README.md", "package.json", "stack.schema.json"]);
  });

  it("passes publint and are-the-types-wrong", async () => {
    await succeed(CHECKOUT, "npx", "publint", "--strict", tarball);
    await succeed(CHECKOUT, "npx", "attw", tarball);
  });

  for (const [source, type] of [
    ["a tarball", "commonjs"],
    ["a git URL", "module"],
  ]) {
    it(`installs from ${source} into an empty ${type} project, which deploys the README's sample and runs the command line`, async () => {
      const broker = await privateBroker();
      const stack = await Stack.create({ broker });
      const { folder } = stack;
      for (const name of ["node_modules", "index.js"]) rmSync(join(folder, name));
      const compilerOptions = {
        strict: true,
        target: "ES2022",
        module: "NodeNext",
        moduleResolution: "NodeNext",
        types: ["node"],
        skipLibCheck: true,
      };
      stack
        .write("package.json", JSON.stringify({ name: "user", type }))
        .write("Pulumi.yaml", "name: rabbitmq-topology\nruntime: nodejs\nmain: index.ts\n")
        .write("tsconfig.json", JSON.stringify({ compilerOptions }))
        .write("index.ts", samples("README.md", "ts")[0]);
      const tools = ["@pulumi/pulumi", "@pulumi/rabbitmq", "typescript", "ts-node", "@types/node"].map(
        (name) => `${name}@${devDependencies[name].replace("^", "")}`,
      );
      await succeed(
        folder,
        "npm",
        "install",
        "--prefer-offline",
        source === "a tarball" ? tarball : `git+file://${repository}`,
        ...tools,
      );
      assert.ok(!existsSync(join(folder, "node_modules/@pulumi/docker")));

      await stack.up();
      const vhost = new Vhost(broker, "/");
      await vhost.publish("orders", "order.payed");
      const peek = await execute("npx", ["--no", "rabbitmq-topology", "peek", "shop.unroutable"], {
        cwd: folder,
        env: broker.env,
      });
      assert.match(peek.stdout, /order.payed.*nearest is "?order.paid/, peek.output);
      await vhost.close();
      await broker.remove();

      // Every sample in the docs compiles, from both kinds of module; and the types can refuse.
      for (const [index, code] of PAGES.flatMap((page) => samples(page, "ts"))
        .filter((sample) => sample.includes('from "rabbitmq-topology"'))
        .entries()) {
        for (const extension of ["cts", "mts"]) stack.write(`sample${index}.${extension}`, code);
      }
      stack.write(
        "wrong.ts",
        `import { WorkQueue } from "rabbitmq-topology";\n// @ts-expect-error\nnew WorkQueue("q", { type: "lazy" });`,
      );
      await succeed(folder, "npx", "tsc", "--noEmit");

      const load =
        type === "module"
          ? 'import { Broker } from "rabbitmq-topology";'
          : 'const { Broker } = require("rabbitmq-topology");';
      const { output } = await execute("node", ["--input-type", type, "--eval", `${load} new Broker("b");`], {
        cwd: folder,
      });
      assert.match(output, /Broker needs the Docker SDK. Run: npm install @pulumi\/docker/);
    });
  }
});
