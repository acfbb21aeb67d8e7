// Folders, commands and ports on the developer's machine.

import { spawn, type SpawnOptions } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isTaken } from "../client/ports";

export const CHECKOUT = resolve(__dirname, "..");
export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "rabbitmq-topology");

/** On standard error, so that `npm run pulumi -- stack output --json` stays parseable. */
export function say(message: string): void {
  console.error(message);
}

/** This machine cannot have a tool, which is a reason to skip the tests that need it. */
export class Unavailable extends Error {}

/** For `catch`. */
export function unlessUnavailable(error: unknown): undefined {
  if (error instanceof Unavailable) return undefined;
  throw error;
}

export function onPath(program: string): string | undefined {
  return (process.env.PATH ?? "").split(delimiter).find((directory) => existsSync(join(directory, program)));
}

export function pathWith(directory: string): string {
  return `${directory}${delimiter}${process.env.PATH ?? ""}`;
}

/** Does the work once for each argument, however many ask for it. */
export function memoized<Args extends [string] | [], T>(work: (...args: Args) => T): (...args: Args) => T {
  const results = new Map<string | undefined, T>();
  return (...args) => {
    if (!results.has(args[0])) results.set(args[0], work(...args));
    return results.get(args[0]) as T;
  };
}

/** Runs a command with its output on standard error, and throws if it fails. */
export async function run(command: string, args: string[], options: SpawnOptions = {}): Promise<void> {
  const [status] = (await once(spawn(command, args, { stdio: ["ignore", 2, 2], ...options }), "exit")) as [
    number | null,
  ];
  if (status !== 0) throw new Error(`${command} ${args[0] ?? ""} failed.`);
}

// Below the range that outgoing connections take their ports from, so that none takes one before its server does.
const SPARE_PORTS = { first: 20_000, count: 12_000 };
const [firstPort = SPARE_PORTS.first, portCount = SPARE_PORTS.count] =
  process.env.RABBITMQ_TOPOLOGY_PORTS?.split("+").map(Number) ?? [];
let nextSpare = randomInt(portCount);

/** For RABBITMQ_TOPOLOGY_PORTS. A port is free for seconds before its server takes it, so processes must not share any. */
export function portShare(index: number, shares: number): string {
  const count = Math.floor(portCount / shares);
  return `${firstPort + index * count}+${count}`;
}

/** `preferred` if nothing listens there, and otherwise a port that this process has not handed out before. */
export async function freePort(preferred = 0): Promise<number> {
  if (preferred !== 0 && !(await isTaken(preferred))) return preferred;
  for (let tries = 0; tries < portCount; tries++) {
    const port = firstPort + (nextSpare++ % portCount);
    if (!(await isTaken(port))) return port;
  }
  throw new Error("There is no free port on 127.0.0.1.");
}

/** Polls until `probe` gives a truthy value. An error from `probe` ends the wait. */
export async function waitFor<T>(
  what: string,
  probe: () => T | Promise<T>,
  timeout = 60_000,
): Promise<Exclude<T, false | undefined | null>> {
  const deadline = Date.now() + timeout;
  for (;;) {
    const value = await probe();
    if (value) return value as Exclude<T, false | undefined | null>;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
    await sleep(50);
  }
}

/** The top of a script: prints a failure as one message. */
export function main(script: () => Promise<void>): void {
  script().catch((error: Error) => {
    say(error.message);
    process.exitCode = 1;
  });
}
