// Pulumi's runs of 100 work queues, from the built package and written by hand, each in a default TypeScript project.

import { join } from "node:path";
import type { LocalBroker } from "../dev/local-broker";
import { CHECKOUT } from "../dev/system";
import { planTopology } from "../model/plan";
import { withBrokers } from "./brokers";
import { formatNumber, interleave, median, printTable, ratios, summary, verdict } from "./measure";
import { declarationOf } from "./planning";
import { Project, UP } from "./project";

const QUEUES = 100;
const NO_CHECKPOINTS = { PULUMI_SKIP_CHECKPOINTS: "true" };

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

/** The same objects in plain loops, with no component, guard, record, ordering or broker check. */
const BY_HAND = `
import * as rabbitmq from "@pulumi/rabbitmq";
const { vhost, exchanges, queues, bindings, policies } = require("./definitions.json");
const made: Record<string, rabbitmq.Queue | rabbitmq.Exchange> = {};
for (const { name, type, arguments: args } of exchanges) {
  made["exchange " + name] = new rabbitmq.Exchange(name, { name, vhost, settings: { type, durable: true, arguments: args } });
}
for (const { name, arguments: args } of queues) {
  made["queue " + name] = new rabbitmq.Queue(name, { name, vhost, settings: { durable: true, argumentsJson: JSON.stringify(args) } });
}
for (const { source, destination, destinationType, routingKey, arguments: args } of bindings) {
  new rabbitmq.Binding(source + " " + destination, {
    vhost,
    source: made["exchange " + source].name,
    destination: made[destinationType + " " + destination].name,
    destinationType,
    routingKey,
    argumentsJson: JSON.stringify(args),
  });
}
for (const { name, ...policy } of policies) new rabbitmq.Policy(name, { name, vhost, policy });`;

/** A project, and the empty vhost that it deploys to. */
async function project(broker: LocalBroker, vhost: string, program: string, queues: number): Promise<Project> {
  const declaration = { ...declarationOf(queues), vhost };
  await broker.management.send("PUT", ["vhosts", vhost]);
  const files = {
    "package.json": '{ "main": "index.ts" }',
    "tsconfig.json": JSON.stringify(TSCONFIG),
    "index.ts": program,
    "declaration.json": JSON.stringify(declaration),
    "definitions.json": JSON.stringify(planTopology("shop", declaration).definitions),
  };
  return Project.create(join(broker.folder, vhost), files, broker.env);
}

async function comparePreviews(broker: LocalBroker, queues: number, { deployed = false } = {}): Promise<void> {
  const prepare = async (vhost: string, program: string) => {
    const stack = await project(broker, vhost, program, queues);
    if (deployed) await stack.succeed(UP, NO_CHECKPOINTS);
    return async () => (await stack.succeed(deployed ? ["preview", "--expect-no-changes"] : ["preview"])).seconds;
  };
  const [withPackage, plain] = await Promise.all([prepare("ours", WITH_PACKAGE), prepare("by-hand", BY_HAND)]);
  // Deploying has run each program once.
  const { ours = [], byHand = [] } = await interleave(5, { ours: withPackage, byHand: plain }, { areWarm: deployed });
  const ratio = ratios(ours, byHand);
  const title = `Seconds for ${queues} work queues, ${deployed ? "deployed" : "on an empty stack"}`;
  const target = verdict("at most 0.75", median(ratio) <= 0.75);
  printTable(
    ["Preview", "Topology", "By hand", "Ratio", "Target"],
    [[title, summary(ours, 1), summary(byHand, 1), summary(ratio, 2), target]],
  );
}

/** One run each, to show the trend. */
async function timeFirstUps(broker: LocalBroker, sizes: number[]): Promise<void> {
  const rows: string[][] = [];
  for (const queues of sizes) {
    const usual = await project(broker, `usual-${queues}`, WITH_PACKAGE, queues);
    const quick = await project(broker, `quick-${queues}`, WITH_PACKAGE, queues);
    const runs = [await usual.succeed(UP), await quick.succeed(UP, NO_CHECKPOINTS), await usual.succeed(UP)];
    rows.push([queues, ...runs.map(({ seconds }) => seconds)].map((figure) => formatNumber(figure)));
  }
  printTable(["Work queues", "First up, s", "Without checkpoints", "Unchanged up"], rows);
}

/** A stack that is deployed and unchanged, as most previews find it. */
export function run(): Promise<void> {
  return withBrokers(1, {}, ([broker]) => comparePreviews(broker, QUEUES, { deployed: true }));
}

/** A new stack: its preview, and its first `up`. */
export function runFirst(): Promise<void> {
  return withBrokers(1, {}, async ([broker]) => {
    await comparePreviews(broker, QUEUES);
    await timeFirstUps(broker, [1, 10, 30]);
  });
}
