// Finds a folder with rabbitmq-server, rabbitmqctl and epmd, for a broker that runs as a local process.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { CACHE, onPath, run, say } from "./system";

const CONDA = join(CACHE, "rabbitmq-4.2.5");
const DEBIAN = join(CACHE, "rabbitmq-debian-13");

function isRecent(directory: string): boolean {
  const { stdout } = spawnSync(join(directory, "rabbitmqctl"), ["version"], { encoding: "utf8" });
  return parseInt(stdout ?? "") >= 4;
}

export async function findRabbitmq(): Promise<string> {
  const chosen = process.env.RABBITMQ_TOPOLOGY_SERVER_BIN;
  if (chosen) return chosen;

  const cached = [join(CONDA, "bin"), join(DEBIAN, "wrappers")].find((bin) => existsSync(join(bin, "rabbitmq-server")));
  if (cached) return cached;
  // Debian's own scripts come first, because those that it puts on PATH switch user.
  const installed = ["/usr/lib/rabbitmq/bin", onPath("rabbitmq-server")].find(
    (bin) => bin !== undefined && isRecent(bin),
  );
  if (installed) return installed;

  if (process.platform === "linux" && process.arch === "x64" && onPath("micromamba")) {
    say(`Installing RabbitMQ from conda-forge into ${CONDA}.`);
    await run("micromamba", [
      "create",
      "--quiet",
      "--yes",
      "--prefix",
      CONDA,
      "--channel",
      "conda-forge",
      "rabbitmq-server=4.2.5",
    ]);
    return join(CONDA, "bin");
  }
  if (process.getuid?.() === 0 && onPath("apt-get")) {
    say(`Installing RabbitMQ from Debian 13 into ${DEBIAN}.`);
    await run("bash", [join(__dirname, "install-debian-rabbitmq.sh"), DEBIAN]);
    return join(DEBIAN, "wrappers");
  }
  throw new Error(
    "RabbitMQ 4 is missing. Install it (on macOS: brew install rabbitmq), or on x86-64 Linux install micromamba, which can fetch it.",
  );
}
