// Finds a folder with prometheus and promtool, for the tests of the alert rules.

import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CACHE, onPath, run, say } from "./system";

const CONDA = join(CACHE, "prometheus-2.34.0");
const DEBIAN = join(CACHE, "prometheus-debian");

function hasBoth(directory: string | undefined): boolean {
  return directory !== undefined && ["prometheus", "promtool"].every((name) => existsSync(join(directory, name)));
}

/** Unpacked and not installed, because installing would start a server on every interface. */
async function unpackDebian(): Promise<void> {
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${DEBIAN}.`);
  try {
    if (process.getuid?.() === 0) await run("apt-get", ["update", "-qq"]);
    await run("apt-get", ["download", "-qq", "prometheus", "promtool"], { cwd });
    for (const file of readdirSync(cwd)) await run("dpkg-deb", ["--extract", file, "root"], { cwd });
    renameSync(join(cwd, "root"), DEBIAN);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

export async function findPrometheus(): Promise<string> {
  const found = [join(CONDA, "bin"), join(DEBIAN, "usr", "bin"), onPath("prometheus")].find(hasBoth);
  if (found) return found;

  if (process.platform === "linux" && process.arch === "x64" && onPath("micromamba")) {
    say(`Installing Prometheus from conda-forge into ${CONDA}.`);
    const where = ["--prefix", CONDA, "--channel", "conda-forge"];
    await run("micromamba", ["create", "--quiet", "--yes", ...where, "prometheus=2.34.0"]);
    return join(CONDA, "bin");
  }
  if (onPath("apt-get")) {
    say(`Unpacking Debian's Prometheus into ${DEBIAN}.`);
    await unpackDebian();
    return join(DEBIAN, "usr", "bin");
  }
  throw new Error("Prometheus is missing. Put prometheus and promtool on PATH (on macOS: brew install prometheus).");
}
