// Finds a Python with what the example consumer needs, in a virtual environment in the cache.

import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE, CHECKOUT, onPath, run, say } from "./system";

const REQUIREMENTS = join(CHECKOUT, "examples", "consumers", "requirements.txt");

/** The path of the interpreter. */
export async function findPython(): Promise<string> {
  const digest = createHash("sha256").update(readFileSync(REQUIREMENTS)).digest("hex");
  const environment = join(CACHE, `python-${digest.slice(0, 12)}`);
  const python = join(environment, "bin", "python");
  // Written last, so that an install that was cut short is done again.
  const complete = join(environment, "complete");
  if (existsSync(python) && existsSync(complete)) return python;

  if (!onPath("python3")) throw new Error("Python 3 is missing. Install it, so that the example consumer can run.");
  say(`Installing pika into ${environment}.`);
  await run("python3", ["-m", "venv", "--clear", environment]).catch(() => {
    throw new Error("Python cannot make a virtual environment. On Debian and Ubuntu, install python3-venv.");
  });
  await run(python, ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement", REQUIREMENTS]);
  writeFileSync(complete, "");
  return python;
}
