import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { CHECKOUT } from "../../dev/system";

/** Starts a command. `done` gives its status and what it printed; `output` is both streams together. */
export function start(command: string, args: string[], { env = {}, input = "", ...options } = {}) {
  // A developer's own broker and backend must never be what a test reaches.
  const inherited = Object.entries(process.env).filter(([key]) => !/^(PULUMI_|RABBITMQ_(?!TOPOLOGY_))/.test(key));
  const child = spawn(command, args, { ...options, env: { ...Object.fromEntries(inherited), ...env } });
  const seen = { stdout: "", stderr: "", output: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      seen[stream] += text;
      seen.output += text;
    });
  }
  child.stdin.on("error", () => undefined).end(input);
  return { child, seen, done: once(child, "close").then(([status]) => ({ status, ...seen })) };
}

export function execute(command: string, args: string[], options = {}) {
  return start(command, args, options).done;
}

/** Starts one of the project's TypeScript files. */
export function startScript(file: string, args: string[] = [], options = {}) {
  return start(process.execPath, ["--require", require.resolve("tsx/cjs"), join(CHECKOUT, file), ...args], options);
}

/** Runs the command line from source. */
export function cli(args: string[], options = {}) {
  return startScript("cli/main.ts", args, options).done;
}
