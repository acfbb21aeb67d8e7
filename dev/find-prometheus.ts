// Finds a folder with prometheus and promtool, for the tests of the alert rules.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { unpackDebian } from "./debian-programs";
import { CACHE, onPath } from "./system";

const DEBIAN = join(CACHE, "prometheus-debian");

function hasBoth(directory: string | undefined): boolean {
  return directory !== undefined && ["prometheus", "promtool"].every((name) => existsSync(join(directory, name)));
}

export async function findPrometheus(): Promise<string> {
  const found = [join(DEBIAN, "usr", "bin"), onPath("prometheus")].find(hasBoth);
  if (found) return found;

  // conda-forge's package has no promtool.
  if (onPath("apt-get")) {
    // promtool has a package of its own from Debian 13.
    await unpackDebian(DEBIAN, { prometheus: "prometheus", promtool: "promtool" });
    return join(DEBIAN, "usr", "bin");
  }
  throw new Error("Prometheus is missing. Put prometheus and promtool on PATH (on macOS: brew install prometheus).");
}
