// Debian's programs, unpacked into the cache. Installing them would start their servers, on every interface.

import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CACHE, run, say } from "./system";

const UNPACK = 'apt-get download -qq "$1"; dpkg-deb --extract "$1"_*.deb root';

/** `packages` gives the package for each program. One is not fetched if an earlier one has brought its program. */
export async function unpackDebian(root: string, packages: Record<string, string>): Promise<void> {
  if (existsSync(root)) return;
  say(`Unpacking ${Object.values(packages).join(", ")} from Debian into ${root}.`);
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${root}.`);
  try {
    if (process.getuid?.() === 0) await run("apt-get", ["update", "-qq"]);
    for (const [program, name] of Object.entries(packages)) {
      if (!existsSync(join(cwd, "root", "usr", "bin", program))) await run("sh", ["-ec", UNPACK, "sh", name], { cwd });
    }
    renameSync(join(cwd, "root"), root);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
