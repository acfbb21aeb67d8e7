// The Docker provider ignores `docker context use`, by which Colima and rootless Docker make themselves known.

import { spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";

const USUAL_SOCKET = "/var/run/docker.sock";

/** A context's socket, unless it is the usual one or on another machine. Default: the context that `docker` uses. */
export function contextHost(context?: string): string | undefined {
  const inspect = ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}", ...(context ? ["--", context] : [])];
  const host = spawnSync("docker", inspect, { encoding: "utf8", timeout: 15_000 }).stdout?.trim();
  return host?.startsWith("unix://") && host !== `unix://${USUAL_SOCKET}` ? host : undefined;
}

/** Where the provider goes when it is told nothing. */
export function canUseUsualSocket(): boolean {
  try {
    accessSync(USUAL_SOCKET, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
