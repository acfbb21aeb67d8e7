// Runs a stack's Node program under Pulumi's mocks, with the stack's config and none of its secrets.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { ReadingReply, ReadingRequest } from "../model/declaration/constructed";
import { CONFIG_NAMESPACE } from "../model/declaration/stack-config";
import { isPlainObject } from "../model/util/collections";
import { formatDuration } from "../model/util/duration";
import { formatPath, type Path } from "../model/util/problems";
import { shellWord } from "../model/util/shell";
import { quote } from "../model/util/text";
import { FileError, parseJson, readDocument, readText } from "./files";
import type { PulumiProject } from "./project";
import { fullKey, type StackConfig } from "./stack-file";

export interface ProgramOptions {
  /** By name, what only Pulumi would know: a config value, a vhost, or as JSON a function's result or a stack's outputs. */
  given?: Record<string, string>;
  /** In milliseconds. */
  programTimeout?: number;
}

export const PROGRAM_TIMEOUT = 20_000;
const LARGEST_REPLY = 2 ** 28;
const MOST_ERROR_LINES = 20;

/** The declaration could not be had from the program. */
export class ProgramError extends FileError {}

const standIn = (name: string) => `<secure ${name}>`;

/** The config key of a secret whose stand-in is anywhere in `value`. */
export function secretIn(value: unknown): string | undefined {
  return /<secure (.+?)>/i.exec(JSON.stringify(value) ?? "")?.[1];
}

export const passing = (name: string, value = "VALUE"): string => `--given ${shellWord(`${name}=${value}`)}`;

/** As Pulumi hands it to a program: each value is text. */
function configFor({ config, project }: StackConfig, given: Record<string, string>) {
  const unused = new Map(Object.entries(given).map(([name, value]) => [fullKey(name, project), value]));
  const secretKeys = new Set<string>();
  function opened(key: string, value: unknown, path: Path): unknown {
    if (Array.isArray(value)) return value.map((one, at) => opened(key, one, [...path, at]));
    if (!isPlainObject(value)) return value;
    if (typeof value.secure !== "string" || Object.keys(value).length > 1)
      return Object.fromEntries(Object.entries(value).map(([step, one]) => [step, opened(key, one, [...path, step])]));
    const name = key + formatPath(["_", ...path]).slice(1);
    const told = unused.get(name);
    unused.delete(name);
    secretKeys.add(key);
    return told ?? standIn(name);
  }
  const texts = Object.entries(config).map(([key, stored]) => {
    const value = opened(key, stored, []) ?? "";
    return [key, typeof value === "string" ? value : JSON.stringify(value)] as const;
  });
  return { config: Object.fromEntries([...texts, ...unused]), secretKeys: [...secretKeys] };
}

/** The file that Pulumi would run. Undefined if package.json chooses, and null if there is none. */
function entryOf({ program, main }: PulumiProject): string | null | undefined {
  const manifest = join(program, "package.json");
  const { main: named, exports } = (existsSync(manifest) ? readDocument(manifest) : {}) as Record<string, unknown>;
  if (main === "." && (named ?? exports) !== undefined) return undefined;
  const files = main === "." ? ["index.js", "index.mjs", "index.ts", "index.mts"] : [main];
  return files.map((file) => join(program, file)).find(existsSync) ?? null;
}

/** False for one that imports `declareStack` and nothing else, which need not be run to know what it declares. */
export function mayConstruct(project: PulumiProject): boolean {
  const entry = entryOf(project);
  if (!entry) return entry === undefined;
  const [only = "", another] = readText(entry).match(/\b(?:import|require)\b.*/g) ?? [];
  const [, from = ""] = /^import\s*\{\s*declareStack\s*\}\s*from\s*["']([^"']+)["'];?\s*$/.exec(only) ?? [];
  const isOurs = from === CONFIG_NAMESPACE || resolve(project.program, from) === resolve(__dirname, "../components");
  return another !== undefined || !isOurs;
}

/** A clone that runs its sources has a file that loads them. */
function readerFile(): string {
  const own = require.resolve("../components/reader");
  return own.endsWith(".ts") ? join(__dirname, "../dev/reader.js") : own;
}

function adviceFor(failure: string, { unanswered }: Partial<ReadingReply>): string[] {
  const missing = /Missing required configuration variable '(.+?)'/.exec(failure)?.[1];
  const secret = secretIn(failure);
  if (missing !== undefined) return [`The stack's file does not have it. Pass it here with ${passing(missing)}.`];
  if (secret !== undefined) return [`Only Pulumi can read the secret ${quote(secret)}. Pass ${passing(secret)}.`];
  if (/Cannot find (module|package) '[^./]/.test(failure))
    return ["Install the project's dependencies, as npm ci does."];
  return (unanswered ?? []).map(
    (name) =>
      `It asked ${quote(name)}, which only Pulumi can answer. Pass the answer with ${passing(name, '{"key": "value"}')}.`,
  );
}

export function runProgram(stack: StackConfig, project: PulumiProject, options: ProgramOptions): ReadingReply {
  const { given = {}, programTimeout = PROGRAM_TIMEOUT } = options;
  const answers = Object.entries(given).filter(([, value]) => value.trimStart().startsWith("{"));
  for (const [name, value] of answers) parseJson(`--given ${name}`, value);
  const request: ReadingRequest = {
    organization: stack.organization ?? "organization",
    project: project.name ?? "",
    stack: stack.name ?? "",
    root: project.root,
    main: project.main,
    ...configFor(stack, given),
    answers: Object.fromEntries(answers),
  };
  const { typescript = true, tsconfig, nodeargs } = project.runtime.options ?? {};
  const words = typeof nodeargs === "string" ? (nodeargs.match(/(?:[^\s"']|"[^"]*"|'[^']*')+/g) ?? []) : [];
  const { output, error, status, signal } = spawnSync(
    process.execPath,
    [...words.map((word) => word.replace(/(["'])(.*?)\1/g, "$2")), readerFile()],
    {
      cwd: project.program,
      env: {
        ...process.env,
        PULUMI_NODEJS_TYPESCRIPT: String(typescript === true),
        PULUMI_NODEJS_TSCONFIG_PATH: typeof tsconfig === "string" ? tsconfig : undefined,
        // Checking types would take longer than all the rest. Pulumi's loader of ES modules heeds only the second.
        PULUMI_NODEJS_TRANSPILE_ONLY: "true",
        TS_NODE_TRANSPILE_ONLY: "true",
        // ts-node's own options for a project with no tsconfig.json contradict each other, which only this mode reports.
        TS_NODE_IGNORE_DIAGNOSTICS: "5109",
      },
      input: JSON.stringify(request),
      // What the program prints is no part of a command's output.
      stdio: ["pipe", "ignore", "pipe", "pipe"],
      encoding: "utf8",
      maxBuffer: LARGEST_REPLY,
      timeout: programTimeout,
      killSignal: "SIGKILL",
    },
  );
  const [, , printed, text] = output ?? [];
  const reply = JSON.parse(text || "{}") as Partial<ReadingReply>;
  if (text && reply.failure === undefined) return reply as ReadingReply;

  const isLate = error !== undefined && "code" in error && error.code === "ETIMEDOUT";
  const failure =
    reply.failure ??
    (isLate
      ? `It did not end within ${formatDuration(programTimeout)}. Look for an endless loop, a timer or an open connection, or raise --program-timeout.`
      : [
          error?.message ?? `It ended early, with ${signal ?? `status ${status}`}.`,
          ...(printed ?? "").trimEnd().split("\n").slice(-MOST_ERROR_LINES),
        ]
          .join("\n")
          .trimEnd());
  const heading = `Cannot read the program in ${quote(project.program)}:`;
  throw new ProgramError([heading, failure, ...adviceFor(failure, reply)].join("\n"));
}
