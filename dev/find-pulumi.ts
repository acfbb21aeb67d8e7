// Finds a Pulumi CLI: on PATH, in the cache, by download, or by a build from Go modules.

import { existsSync, mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { CACHE, onPath, pathWith, run, say } from "./system";

export const PULUMI_VERSION = "3.248.0";
const DOWNLOADED = join(CACHE, `pulumi-${PULUMI_VERSION}`);
const BUILT = join(CACHE, `pulumi-${PULUMI_VERSION}-built`);

/** The provider goes in a Pulumi home of its own, so that it never stands in for the official one elsewhere. */
const BUILDS = [
  { target: "tool", output: "bin/pulumi-language-nodejs" },
  { target: ".", output: "home/plugins/resource-rabbitmq-v3.3.8/pulumi-resource-rabbitmq" },
  { target: "tool", output: "bin/pulumi" },
];

/** With no inlining and no debugging data, the compiler takes a third less time. */
const QUICK_COMPILE = "-gcflags=all=-l -dwarf=false";

export interface Pulumi {
  /** What to add to the environment so that `pulumi` runs. */
  env: Record<string, string>;
  hasDockerProvider: boolean;
}

export async function findPulumi(): Promise<Pulumi> {
  const env = { PULUMI_SKIP_UPDATE_CHECK: "true" };
  const downloaded = { env: { ...env, PATH: pathWith(join(DOWNLOADED, "bin")) }, hasDockerProvider: true };

  if (!process.env.RABBITMQ_TOPOLOGY_BUILD_PULUMI) {
    if (onPath("pulumi")) return { env, hasDockerProvider: true };
    if (existsSync(join(DOWNLOADED, "bin", "pulumi"))) return downloaded;
    if (!existsSync(join(BUILT, "bin", "pulumi")) && (await download())) return downloaded;
  }
  await build();
  return {
    env: {
      ...env,
      PATH: pathWith(join(BUILT, "bin")),
      PULUMI_HOME: join(BUILT, "home"),
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    },
    hasDockerProvider: onPath("pulumi-resource-docker") !== undefined,
  };
}

async function download(): Promise<boolean> {
  say(`Downloading Pulumi ${PULUMI_VERSION} into ${DOWNLOADED}.`);
  try {
    const { PulumiCommand } = await import("@pulumi/pulumi/automation/index.js");
    await PulumiCommand.install({ root: DOWNLOADED });
    return true;
  } catch (error) {
    say(`The download failed: ${(error as Error).message}`);
    return false;
  }
}

async function build(): Promise<void> {
  for (const [index, { target, output }] of BUILDS.entries()) {
    const file = join(BUILT, output);
    if (existsSync(file)) continue;
    if (!onPath("go")) {
      throw new Error(
        "Pulumi is missing. Install it (https://www.pulumi.com/docs/install/), or install Go 1.26 to build it.",
      );
    }
    const program = output.slice(output.lastIndexOf("/") + 1);
    say(`Building ${program} (${index + 1} of ${BUILDS.length}). This takes minutes, and is done once.`);
    mkdirSync(dirname(file), { recursive: true });
    const flags = `-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=${PULUMI_VERSION}`;
    const partial = `${file}.${process.pid}`;
    const command = ["go", "build", QUICK_COMPILE, "-ldflags", flags, "-o", partial, target];
    // Tests that need no Pulumi run meanwhile, and must not be starved.
    await run("nice", command, { cwd: join(__dirname, "go", program) }).catch(() => {
      throw new Error(`Go could not build ${program}.`);
    });
    renameSync(partial, file);
  }
}
