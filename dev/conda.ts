// Programs from conda-forge, each in a folder of its own.

import { run } from "./system";

/** Few of its packages are built for anything else. */
export const HAS_CONDA_BUILDS = process.platform === "linux" && process.arch === "x64";

let installs: Promise<unknown> = Promise.resolve();

/** One after another, because micromamba locks its cache. */
export function installFromConda(folder: string, specification: string): Promise<void> {
  const create = ["create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge", specification];
  const installed = installs.then(() => run("micromamba", create));
  installs = installed.catch(() => undefined);
  return installed;
}
