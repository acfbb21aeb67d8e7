// Finds a Pulumi CLI: on PATH, in the cache, by download, or by a build from Go modules.

import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import { SemVer } from "semver";
import { CACHE, memoized, onPath, pathWith, run, say } from "./system";

/** The oldest that the package supports, on which nearly every test runs, and the newest. Each has a Go module. */
export const PULUMI_RELEASES = {
  oldest: { version: "3.248.0", module: "pulumi" },
  newest: { version: "3.281.0", module: "pulumi-newest" },
};
type Release = keyof typeof PULUMI_RELEASES;

const builtFolder = (release: Release) => join(CACHE, `pulumi-${PULUMI_RELEASES[release].version}-built`);
/** Every built CLI uses the language host and the providers that are here. */
const SHARED = builtFolder("oldest");

/** The providers go in a Pulumi home of their own, so that they never stand in for the official ones elsewhere. */
const PLUGINS = [
  { module: "pulumi-language-nodejs", target: "tool", output: "bin/pulumi-language-nodejs" },
  {
    module: "providers",
    target: "./rabbitmq",
    output: "home/plugins/resource-rabbitmq-v3.3.8/pulumi-resource-rabbitmq",
  },
  { module: "providers", target: "./docker", output: "home/plugins/resource-docker-v5.2.0/pulumi-resource-docker" },
];

/** A release has a script that starts the project's own copy of the provider for dynamic resources. */
const DYNAMIC_PROVIDER = `#!/bin/sh
exec node "$(node -p 'require.resolve("@pulumi/pulumi/cmd/dynamic-provider")')" "$@"
`;

/** With no inlining and no debugging data, the compiler takes a third less time. */
const QUICK_COMPILE = "-gcflags=all=-l -dwarf=false";

/** What to add to the environment so that `pulumi` runs. The one on PATH stands in for the oldest. */
export async function findPulumi(release: Release = "oldest"): Promise<Record<string, string>> {
  const { version, module } = PULUMI_RELEASES[release];
  const env = { PULUMI_SKIP_UPDATE_CHECK: "true" };
  const built = join(builtFolder(release), "bin", "pulumi");

  if (!process.env.RABBITMQ_TOPOLOGY_BUILD_PULUMI) {
    if (release === "oldest" && onPath("pulumi")) return env;
    const root = join(CACHE, `pulumi-${version}`);
    if (existsSync(join(root, "bin", "pulumi")) || (!existsSync(built) && (await download(version, root))))
      return { ...env, PATH: pathWith(join(root, "bin")) };
  }
  await buildPlugins();
  await build(module, "tool", built, version);
  return {
    ...env,
    PATH: pathWith([dirname(built), join(SHARED, "bin")].join(delimiter)),
    PULUMI_HOME: join(SHARED, "home"),
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
  };
}

async function download(version: string, root: string): Promise<boolean> {
  say(`Downloading Pulumi ${version} into ${root}.`);
  try {
    const { PulumiCommand } = await import("@pulumi/pulumi/automation/index.js");
    await PulumiCommand.install({ root, version: new SemVer(version) });
    return true;
  } catch (error) {
    say(`The download failed: ${(error as Error).message}`);
    return false;
  }
}

const buildPlugins = memoized(async () => {
  for (const { module, target, output } of PLUGINS)
    await build(module, target, join(SHARED, output), PULUMI_RELEASES.oldest.version);
  const host = join(SHARED, "bin", "pulumi-resource-pulumi-nodejs");
  if (!existsSync(host)) writeFileSync(host, DYNAMIC_PROVIDER, { mode: 0o755 });
});

async function build(module: string, target: string, file: string, version: string): Promise<void> {
  if (existsSync(file)) return;
  if (!onPath("go")) {
    throw new Error(
      "Pulumi is missing. Install it (https://www.pulumi.com/docs/install/), or install Go 1.26.6 or later to build it.",
    );
  }
  say(`Building ${file}. This takes minutes, and is done once.`);
  mkdirSync(dirname(file), { recursive: true });
  const flags = `-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=${version}`;
  const partial = `${file}.${process.pid}`;
  const command = ["go", "build", QUICK_COMPILE, "-ldflags", flags, "-o", partial, target];
  // Tests that need no Pulumi run meanwhile, and must not be starved.
  await run("nice", command, { cwd: join(__dirname, "go", module) }).catch(() => {
    throw new Error(`Go could not build ${basename(file)}.`);
  });
  renameSync(partial, file);
}
