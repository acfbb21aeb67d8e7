// Dependencies that are kept out of the package's own, each set in a folder of the cache.

import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { CACHE, CHECKOUT, say } from "./system";

/** The folder in which `install` has run beside a copy of the manifest. It runs again only when that changes. */
export async function installed(manifest: string, install: (folder: string) => Promise<void>): Promise<string> {
  const digest = createHash("sha256").update(readFileSync(manifest)).digest("hex");
  const folder = join(CACHE, `${basename(dirname(manifest))}-${digest.slice(0, 12)}`);
  // Written last, so that an install that was cut short is done again.
  const complete = join(folder, "complete");
  if (existsSync(complete)) return folder;

  say(`Installing what ${relative(CHECKOUT, manifest)} lists into ${folder}.`);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  copyFileSync(manifest, join(folder, basename(manifest)));
  await install(folder);
  writeFileSync(complete, "");
  return folder;
}
