// The Docker provider ignores `docker context use`, by which Colima and rootless Docker make themselves known.

import { spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";

const USUAL_SOCKET = "/var/run/docker.sock";

/** The current context's socket, unless the environment names an engine, or the context's is on another machine. */
export function contextHost(): string | undefined {
  if (isEngineInEnvironment()) return undefined;
  const inspect = ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"];
  const host = spawnSync("docker", inspect, { encoding: "utf8", timeout: 15_000 }).stdout?.trim();
  return host?.startsWith("unix://") && host !== `unix://${USUAL_SOCKET}` ? host : undefined;
}

export function isEngineInEnvironment(): boolean {
  return Boolean(process.env.DOCKER_HOST || process.env.DOCKER_CONTEXT);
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
