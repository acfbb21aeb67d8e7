// Finds a folder with prometheus and promtool, for the tests of the alert rules.

import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CACHE, onPath, run, say } from "./system";

const DEBIAN = join(CACHE, "prometheus-debian");
const UNPACK = 'apt-get download -qq "$1"; dpkg-deb --extract "$1"_*.deb root';

function hasBoth(directory: string | undefined): boolean {
  return directory !== undefined && ["prometheus", "promtool"].every((name) => existsSync(join(directory, name)));
}

/** Unpacked and not installed, because installing would start a server on every interface. */
async function unpackDebian(): Promise<void> {
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${DEBIAN}.`);
  try {
    if (process.getuid?.() === 0) await run("apt-get", ["update", "-qq"]);
    // promtool has a package of its own from Debian 13.
    for (const name of ["prometheus", "promtool"]) {
      if (!existsSync(join(cwd, "root", "usr", "bin", name))) await run("sh", ["-ec", UNPACK, "sh", name], { cwd });
    }
    renameSync(join(cwd, "root"), DEBIAN);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

export async function findPrometheus(): Promise<string> {
  const found = [join(DEBIAN, "usr", "bin"), onPath("prometheus")].find(hasBoth);
  if (found) return found;

  // conda-forge's package has no promtool.
  if (onPath("apt-get")) {
    say(`Unpacking Debian's Prometheus into ${DEBIAN}.`);
    await unpackDebian();
    return join(DEBIAN, "usr", "bin");
  }
  throw new Error("Prometheus is missing. Put prometheus and promtool on PATH (on macOS: brew install prometheus).");
}
