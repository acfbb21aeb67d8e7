// A process of its own, in which a command runs a program under Pulumi's mocks. It takes a request on standard input,
// and writes its reply to descriptor 3. Pulumi's own runner loads the program, as it does for a preview.

import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { inspect } from "node:util";
import type * as Pulumi from "@pulumi/pulumi";
import {
  type Announcement,
  READING_CHANNEL,
  type ReadingReply,
  type ReadingRequest,
} from "../model/declaration/constructed";
import { formatPath, type Path } from "../model/util/problems";

const request = JSON.parse(readFileSync(0, "utf8")) as ReadingRequest;
const reply: ReadingReply = { constructed: [], registered: [], unanswered: [] };
let hasReturned = false;

function finish(failure?: string): never {
  writeFileSync(3, JSON.stringify({ ...reply, failure }));
  process.exit(0);
}

/** With the program's own frames only. */
function fail(error: unknown): never {
  const { stack = inspect(error) } = Object(error) as Partial<Error>;
  const lines = stack.split("\n").filter((line) => !/^\s+at (.*(node_modules|node:|<anonymous>\)))/.test(line));
  finish(lines.join("\n"));
}

function answerOf(name: string): Record<string, unknown> | undefined {
  if (Object.hasOwn(request.answers, name)) return JSON.parse(request.answers[name] ?? "") as Record<string, unknown>;
  if (!reply.unanswered.includes(name)) reply.unanswered.push(name);
  return undefined;
}

/** An empty answer shows in the arguments as undefined, or as the text or the number that JavaScript makes of that. */
function gapIn(value: unknown, path: Path = []): Path | undefined {
  const texts = [path.at(-1), value].filter((one) => typeof one === "string");
  if (value === undefined || Number.isNaN(value) || texts.some((text) => text.includes("undefined"))) return path;
  const isPlain = Array.isArray(value) || value?.constructor === Object;
  const inner = isPlain ? Object.entries(value as object).filter(([key]) => key !== "password") : [];
  return inner.map(([key, one]) => gapIn(one, [...path, Array.isArray(value) ? Number(key) : key])).find(Boolean);
}

function onAnnouncement({ name, args = {}, constructed }: Announcement): void {
  const gap = reply.unanswered.length > 0 ? gapIn(args) : undefined;
  if (gap !== undefined) finish(`${formatPath([name, ...gap])} is undefined, or is made of something that is.`);
  void constructed.then((one) => reply.constructed.push(one));
}

/** The Automation API first asks Pulumi for its version, so this ends such a program before it can deploy. */
function onChild({ process: child }: { process: ChildProcess }): void {
  process.nextTick(() => {
    if (!/(^|[\\/])pulumi(\.exe)?$/.test(child.spawnfile)) return;
    // One that failed to start has no id, and Node would signal the whole process group.
    if (child.pid !== undefined) child.kill("SIGKILL");
    finish("It starts Pulumi itself. For what was last deployed, give --stack a file that pulumi stack export wrote.");
  });
}

async function read(): Promise<void> {
  const fromProgram = createRequire(resolve("program"));
  const pulumi = fromProgram("@pulumi/pulumi") as typeof Pulumi;
  const asData = (_key: string, value: unknown) =>
    pulumi.isUnknown(value) ? null : (pulumi.runtime.unwrapRpcSecret(value) as unknown);

  function newResource({ type, name, inputs, provider }: Pulumi.runtime.MockResourceArgs) {
    const state = inputs as Record<string, unknown>;
    if (type === "pulumi:pulumi:StackReference") {
      const outputs = answerOf(String(state.name));
      return { id: name, state: { ...state, ...(outputs && { outputs, secretOutputNames: [] }) } };
    }
    if (/^rabbitmq(-topology)?:|^pulumi:providers:rabbitmq$/.test(type)) {
      const data = JSON.parse(JSON.stringify(state, asData)) as typeof state;
      reply.registered.push({
        type,
        name,
        provider: provider?.split("::").slice(3, -1).join("::") || undefined,
        inputs: data,
      });
    }
    // As in a first preview, any other output is unknown.
    return { id: undefined, state };
  }
  const { project, stack, organization, root, main } = request;
  const call = ({ token }: Pulumi.runtime.MockCallArgs) => answerOf(token) ?? {};
  await pulumi.runtime.setMocks({ newResource, call }, project, stack, true, organization);
  pulumi.runtime.setAllConfig(request.config, request.secretKeys);

  process.once("beforeExit", () => {
    const outputs = pulumi.runtime.getStackResource()?.outputs;
    void pulumi.isSecret(pulumi.output(outputs)).then(() => (hasReturned = true));
    setImmediate(() => finish(hasReturned ? undefined : "It waits for a promise that nothing will settle."));
  });
  process.argv.splice(2, Infinity, "--monitor=mocks", `--root-directory=${root}`, main);
  fromProgram("@pulumi/pulumi/cmd/run");
}

subscribe(READING_CHANNEL, (message) => onAnnouncement(message as Announcement));
subscribe("child_process", (message) => onChild(message as { process: ChildProcess }));
process.on("uncaughtException", fail).on("unhandledRejection", fail);
read().catch(fail);
