// `pulumi preview` of 100 work queues, from the built package and written by hand, each in a default TypeScript project.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findPulumi } from "../dev/find-pulumi";
import { LocalBroker } from "../dev/local-broker";
import { CHECKOUT } from "../dev/system";
import { planTopology } from "../model/plan";
import { interleave, median, printTable, ratios, summary, verdict } from "./measure";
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

/** The same objects in plain loops, with no component, guard, ordering or look at the broker. */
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

function project(folder: string, program: string, env: NodeJS.ProcessEnv): () => Promise<number> {
  const declaration = declarationOf(QUEUES);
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

  const options = { cwd: folder, env: { ...env, PULUMI_BACKEND_URL: `file://${folder}` }, maxBuffer: Infinity };
  const pulumi = (...args: string[]) =>
    execFileSync("pulumi", [...args, "--stack", "bench", "--non-interactive"], options);
  pulumi("stack", "init");
  return () => {
    const start = performance.now();
    pulumi("preview");
    return Promise.resolve((performance.now() - start) / 1000);
  };
}

export async function run(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "rabbitmq-topology-"));
  const broker = new LocalBroker(join(folder, "broker"));
  try {
    const env = {
      ...process.env,
      ...(await findPulumi()).env,
      ...(await broker.start()).env,
      PULUMI_CONFIG_PASSPHRASE: "",
    };
    const { ours = [], byHand = [] } = await interleave(3, {
      ours: project(join(folder, "ours"), WITH_PACKAGE, env),
      byHand: project(join(folder, "by-hand"), BY_HAND, env),
    });
    const ratio = ratios(ours, byHand);
    printTable(
      ["Preview", "Topology", "By hand", "Ratio", "Target"],
      [
        [
          `Seconds for ${QUEUES} work queues`,
          summary(ours, 1),
          summary(byHand, 1),
          summary(ratio, 2),
          verdict("at most 0.75", median(ratio) <= 0.75),
        ],
      ],
    );
  } finally {
    await broker.remove();
    rmSync(folder, { recursive: true });
  }
}
