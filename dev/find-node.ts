// Finds the newest Node that the tests run on, where it is not the one that runs them.

import { existsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { HAS_CONDA_BUILDS, installFromConda } from "./conda";
import { CACHE, onPath, say, Unavailable } from "./system";

export const NEWEST_NODE = 24;

/** The folder with its node and npm. */
export async function findNewestNode(): Promise<string> {
  if (parseInt(process.versions.node) === NEWEST_NODE) return dirname(process.execPath);
  const folder = join(CACHE, `node-${NEWEST_NODE}`);
  // Written last, so that an install that was cut short is done again.
  const complete = join(folder, "complete");
  if (!existsSync(complete)) {
    if (!HAS_CONDA_BUILDS || !onPath("micromamba"))
      throw new Unavailable(`Installing Node ${NEWEST_NODE} needs micromamba and x86-64 Linux.`);
    say(`Installing Node ${NEWEST_NODE} from conda-forge into ${folder}.`);
    await installFromConda(folder, `nodejs=${NEWEST_NODE}`);
    writeFileSync(complete, "");
  }
  return join(folder, "bin");
}
