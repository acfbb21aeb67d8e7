// The package as a user gets it.

import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../../dev/system";
import { scratchFolder } from "./broker";
import { execute } from "./process";
import { samples } from "./samples";
import type { Stack } from "./stack";

export async function succeed(cwd: string, command: string, ...args: string[]) {
  const result = await execute(command, args, { cwd });
  assert.equal(result.status, 0, result.output);
  return result.stdout;
}

/** From a repository of the files as they are now, so that uncommitted work is tested too. */
export async function pack() {
  const repository = scratchFolder();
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
  return { repository, tarball: join(repository, filename), packed: contents.map(({ path }) => path) };
}

/** Makes a stack's folder a TypeScript project with the README's sample. `versions` replace those that the tests use. */
export async function installInto(stack: Stack, source: string, type = "commonjs", versions = {}) {
  for (const name of ["node_modules", "index.js"]) rmSync(join(stack.folder, name));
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
  const { devDependencies } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
  const tools = ["@pulumi/pulumi", "@pulumi/rabbitmq", "typescript", "ts-node", "@types/node"].map(
    (name) => `${name}@${versions[name] ?? devDependencies[name].replace("^", "")}`,
  );
  const install = ["install", "--prefer-offline", source, ...tools];
  const { status, output } = await execute("npm", install, { cwd: stack.folder, env: stack.env });
  assert.equal(status, 0, output);
}
