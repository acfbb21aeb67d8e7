// Installs the libraries of the examples in Node and Java. Each function takes a folder of the checkout.

import { join } from "node:path";
import { installed } from "./installed";
import { CHECKOUT, onPath, run } from "./system";

export async function findNodeModules(example: string): Promise<string> {
  const install = ["install", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
  const folder = await installed(join(CHECKOUT, example, "package.json"), (cwd) =>
    run("npm", [...install, "--prefix", cwd], { cwd }),
  );
  return join(folder, "node_modules");
}

/** What this machine lacks to build an example in Java, if anything. */
export function missingForJava(): string | undefined {
  if (!onPath("javac")) return "there is no JDK";
  return onPath("mvn") ? undefined : "there is no Maven";
}

/** A class path. */
export async function findJars(example: string): Promise<string> {
  const copy = ["--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=lib"];
  const folder = await installed(join(CHECKOUT, example, "pom.xml"), (cwd) => run("mvn", copy, { cwd }));
  return join(folder, "lib", "*");
}
