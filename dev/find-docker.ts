// Finds a Docker engine for a file of tests: the one that is running, or else one of the file's own.

import { execFile, spawnSync } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { DEFAULT_IMAGE, PLUGIN_IMAGE } from "../model/declaration/broker";
import { unpackDebian } from "./debian-programs";
import { hasDockerEngine } from "./dev-stack";
import { findDebianSystem, findDefaultRabbitmq, findRabbitmq, PLUGIN_SERIES } from "./find-rabbitmq";
import { CACHE, memoized, onPath, Unavailable, unlessUnavailable } from "./system";

const PROGRAMS = join(CACHE, "docker-debian");
/** Its ports, sockets and processes are apart from the machine's, and all end with the command. */
const NAMESPACES = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
const SCRIPT = join(__dirname, "with-docker.sh");

/** What to put before a command so that it has an engine, with `Broker`'s images or stand-ins for them. */
export const findDocker = memoized(async (): Promise<string[]> => {
  if (hasDockerEngine()) return [];
  const none = "No Docker engine is running, and";
  const [unshare = "", ...flags] = NAMESPACES;
  if (process.getuid?.() !== 0 || !onPath("apt-get") || spawnSync(unshare, [...flags, "true"]).status !== 0)
    throw new Unavailable(`${none} starting one needs root, apt-get and the right to make namespaces.`);

  const system = await findDebianSystem();
  // The client has a package of its own from Debian 13.
  const packages = { dockerd: "docker.io", docker: "docker-cli", containerd: "containerd", runc: "runc" };
  await unpackDebian(PROGRAMS, packages);
  const withEngine = [...NAMESPACES, "bash", SCRIPT, PROGRAMS, system];

  await promisify(execFile)(unshare, [...withEngine.slice(1), "--", "true"]).catch(({ stderr }: { stderr: string }) => {
    throw new Unavailable(`${none} this machine cannot run one: ${stderr.trim()}`);
  });

  const older = await findRabbitmq(PLUGIN_SERIES).catch(unlessUnavailable);
  const servers = [[DEFAULT_IMAGE, await findDefaultRabbitmq()] as const, [PLUGIN_IMAGE, older] as const];
  return [...withEngine, ...servers.flatMap(([tag, server]) => (server ? [tag, dirname(server.bin)] : [])), "--"];
});
