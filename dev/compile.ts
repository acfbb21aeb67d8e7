// The package as JavaScript, since loading its source would slow each of many Pulumi runs.

import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, run } from "./system";

/** Compiles the components into `parent`, and returns their folder. */
export async function compilePackage(parent: string): Promise<string> {
  const folder = join(parent, "compiled");
  const options = ["-p", "tsconfig.build.json", "--outDir", folder, "--noCheck", "--declaration", "false"];
  await run(process.execPath, [require.resolve("typescript/bin/tsc"), ...options], { cwd: CHECKOUT });
  symlinkSync(join(CHECKOUT, "node_modules"), join(folder, "node_modules"));
  return join(folder, "components");
}
