// `npm run pulumi -- <args>`: the Pulumi that `npm start` uses, on the dev stack unless the caller says otherwise.

import { spawnSync } from "node:child_process";
import { parseArgs } from "node:util";
import { copyConfig, DEV_CONFIG, dockerEnv, initStack, STACK_ENV, startLocalBroker, whyNotDocker } from "./dev-stack";
import { findPulumi } from "./find-pulumi";
import { main } from "./system";

const DEPLOYING = ["preview", "pre", "up", "update", "refresh", "destroy", "down"];

main(async () => {
  const args = process.argv.slice(2);
  const { values: flags, positionals } = parseArgs({
    args,
    strict: false,
    options: {
      stack: { type: "string", short: "s" },
      cwd: { type: "string", short: "C" },
      "config-file": { type: "string" },
    },
  });

  const { PATH = process.env.PATH, ...toolDefaults } = await findPulumi();
  const env: NodeJS.ProcessEnv = { ...toolDefaults, ...process.env, PATH };
  // The empty passphrase and the stack's name belong to our backend, and are never applied to the caller's own.
  if (process.env.PULUMI_BACKEND_URL === undefined) {
    Object.assign(env, { ...STACK_ENV, ...env });
    if (process.env.PULUMI_CONFIG_PASSPHRASE_FILE !== undefined)
      env.PULUMI_CONFIG_PASSPHRASE = process.env.PULUMI_CONFIG_PASSPHRASE;
    await initStack(env);

    const isDevRun =
      (flags.stack ?? env.PULUMI_STACK) === "dev" &&
      flags.cwd === undefined &&
      DEPLOYING.includes(positionals[0] ?? "");
    if (isDevRun && flags["config-file"] === undefined) {
      const reason = process.env.RABBITMQ_ENDPOINT ? "" : whyNotDocker();
      copyConfig(reason === undefined);
      if (reason === undefined) Object.assign(env, dockerEnv());
      if (reason) Object.assign(env, { ...(await startLocalBroker(reason)).env, ...env });
      args.push("--config-file", DEV_CONFIG);
    }
  }
  process.exitCode = spawnSync("pulumi", args, { env, stdio: "inherit" }).status ?? 1;
});
