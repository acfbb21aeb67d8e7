// `pulumi preview` of 100 work queues, from the built package and written by hand, each in a default TypeScript project.

import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { findPulumi } from "../dev/find-pulumi";
import { CHECKOUT } from "../dev/system";
import { planTopology } from "../model/plan";
import { withBrokers } from "./brokers";
import { formatNumber, interleave, median, printTable, ratios, summary, verdict } from "./measure";
import { declarationOf } from "./planning";

const QUEUES = 100;

/** What `pulumi new typescript` writes. */
const TSCONFIG = {
  compilerOptions: {
    strict: true,
    target: "es2020",
    module: "commonjs",
    moduleResolution: "node",
    sourceMap: true,
    skipLibCheck: true,
  },
  files: ["index.ts"],
};

const WITH_PACKAGE = `
import { Topology } from ${JSON.stringify(join(CHECKOUT, "dist/components"))};
new Topology("shop", require("./declaration.json"));`;

/** The same objects in plain loops, with no component, guard, ordering or broker check. */
const BY_HAND = `
import * as rabbitmq from "@pulumi/rabbitmq";
const { exchanges, queues, bindings, policies } = require("./definitions.json");
const made: Record<string, rabbitmq.Queue | rabbitmq.Exchange> = {};
for (const { name, type, arguments: args } of exchanges) {
  made["exchange " + name] = new rabbitmq.Exchange(name, { name, settings: { type, durable: true, arguments: args } });
}
for (const { name, arguments: args } of queues) {
  made["queue " + name] = new rabbitmq.Queue(name, { name, settings: { durable: true, argumentsJson: JSON.stringify(args) } });
}
for (const { source, destination, destinationType, routingKey, arguments: args } of bindings) {
  new rabbitmq.Binding(source + " " + destination, {
    vhost: "/",
    source: made["exchange " + source].name,
    destination: made[destinationType + " " + destination].name,
    destinationType,
    routingKey,
    argumentsJson: JSON.stringify(args),
  });
}
for (const { name, ...policy } of policies) new rabbitmq.Policy(name, { name, vhost: "/", policy });`;

/** Makes a project, and returns a function that gives the seconds that a Pulumi command takes in it. */
function project(
  folder: string,
  program: string,
  queues: number,
  env: NodeJS.ProcessEnv,
): (...args: string[]) => number {
  const declaration = { ...declarationOf(queues), vhost: basename(folder), createVhost: true };
  const files = {
    "Pulumi.yaml": "name: bench\nruntime: nodejs\n",
    "package.json": '{ "main": "index.ts" }',
    "tsconfig.json": JSON.stringify(TSCONFIG),
    "index.ts": program,
    "declaration.json": JSON.stringify(declaration),
    "definitions.json": JSON.stringify(planTopology("shop", declaration).definitions),
  };
  mkdirSync(folder);
  symlinkSync(join(CHECKOUT, "node_modules"), join(folder, "node_modules"));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);

  const options = {
    cwd: folder,
    env: { ...env, PULUMI_BACKEND_URL: `file://${folder}` },
    maxBuffer: Infinity,
    stdio: "pipe" as const,
  };
  const pulumi = (...args: string[]) => {
    const start = performance.now();
    execFileSync("pulumi", [...args, "--stack", "bench", "--non-interactive"], options);
    return (performance.now() - start) / 1000;
  };
  pulumi("stack", "init");
  return pulumi;
}

async function comparePreviews(folder: string, env: NodeJS.ProcessEnv): Promise<void> {
  const preview = (name: string, program: string) => {
    const pulumi = project(join(folder, name), program, QUEUES, env);
    return () => Promise.resolve(pulumi("preview"));
  };
  const { ours = [], byHand = [] } = await interleave(3, {
    ours: preview("ours", WITH_PACKAGE),
    byHand: preview("by-hand", BY_HAND),
  });
  const ratio = ratios(ours, byHand);
  const target = verdict("at most 0.75", median(ratio) <= 0.75);
  printTable(
    ["Preview", "Topology", "By hand", "Ratio", "Target"],
    [[`Seconds for ${QUEUES} work queues`, summary(ours, 1), summary(byHand, 1), summary(ratio, 2), target]],
  );
}

/** One run each, to show the trend. */
function timeFirstUps(folder: string, env: NodeJS.ProcessEnv): void {
  const up = ["up", "--skip-preview", "--yes"];
  const rows = [1, 10, 30].map((queues) => {
    const usual = project(join(folder, `usual-${queues}`), WITH_PACKAGE, queues, env);
    const quick = project(join(folder, `quick-${queues}`), WITH_PACKAGE, queues, {
      ...env,
      PULUMI_SKIP_CHECKPOINTS: "true",
    });
    return [queues, usual(...up), quick(...up), usual(...up)].map((figure) => formatNumber(figure));
  });
  printTable(["Work queues", "First up, s", "Without checkpoints", "Unchanged up"], rows);
}

export function run(): Promise<void> {
  return withBrokers(1, {}, async ([broker]) => {
    const env = { ...process.env, ...(await findPulumi()).env, ...broker.env, PULUMI_CONFIG_PASSPHRASE: "" };
    await comparePreviews(broker.folder, env);
    timeFirstUps(broker.folder, env);
  });
}
