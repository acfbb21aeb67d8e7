// `npm start [stack file]`: deploys the dev stack, and shows where three messages end.

import { execFileSync, spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { resolve } from "node:path";
import { readStackFile } from "../client/stack-file";
import { GUEST } from "../model/declaration/broker-settings";
import { showWhereMessagesEnd } from "./demo";
import {
  copyConfig,
  DEFAULT_STACK_FILE,
  DEV_CONFIG,
  DEV_FOLDER,
  initStack,
  isInDocker,
  sealedEnv,
  startLocalBroker,
  whyNotDocker,
} from "./dev-stack";
import { CHECKOUT, main, run, waitFor } from "./system";

interface Addresses {
  endpoint: string;
  amqpAddress: string;
  containerName?: string;
}

main(async () => {
  const file = resolve(process.env.INIT_CWD ?? ".", process.argv[2] ?? DEFAULT_STACK_FILE);
  const { topologies, broker: brokerArgs } = readStackFile(file);
  if (brokerArgs === undefined)
    throw new Error(`${file} has no rabbitmq-topology:broker, so it is for a broker that exists. Use pulumi up.`);
  const env = await sealedEnv();
  const deployed = () =>
    (
      JSON.parse(execFileSync("pulumi", ["stack", "output", "--json"], { cwd: CHECKOUT, env, encoding: "utf8" })) as {
        broker?: Addresses;
      }
    ).broker;
  const name = isInDocker() && whyNotDocker() === undefined ? deployed()?.containerName : undefined;
  // With its data gone, nothing in the state is true any more.
  if (name !== undefined && spawnSync("docker", ["volume", "inspect", name]).status !== 0)
    rmSync(DEV_FOLDER, { recursive: true, force: true });
  await initStack(env);
  const reason = whyNotDocker();
  copyConfig(reason === undefined, file);

  const local = reason === undefined ? undefined : await startLocalBroker(reason);
  const options = { cwd: CHECKOUT, env: { ...env, ...local?.env } };

  // A run that was cut short leaves its lock.
  spawnSync("pulumi", ["cancel", "--yes"], options);
  // Quicker than the new container that the run would make in its place.
  const wasStarted = name !== undefined && spawnSync("docker", ["start", name]).status === 0 && (await isHealthy(name));

  // With --refresh, what was deleted by hand comes back. It needs a broker to ask.
  const refresh = local !== undefined || wasStarted ? ["--refresh"] : [];
  await run(
    "pulumi",
    ["up", "--yes", "--skip-preview", "--suppress-outputs", ...refresh, "--config-file", DEV_CONFIG],
    options,
  );

  const addresses = local
    ? { endpoint: local.endpoint, amqpAddress: `amqp://127.0.0.1:${local.ports.amqp}` }
    : deployed();
  if (addresses === undefined) return;
  const username = (!local && brokerArgs.username) || GUEST;
  const password = (!local && typeof brokerArgs.password === "string" && brokerArgs.password) || GUEST;
  await showWhereMessagesEnd(addresses.amqpAddress, { username, password }, topologies);

  console.log(`\nManagement: ${addresses.endpoint} (${username}${password === GUEST ? ` / ${GUEST}` : ""})`);
  console.log(`AMQP:       ${addresses.amqpAddress}`);
  console.log("`npm stop` removes it all.");
});

async function isHealthy(name: string): Promise<boolean> {
  const health = () =>
    spawnSync("docker", ["inspect", "--format", "{{.State.Health.Status}}", name], { encoding: "utf8" }).stdout.trim();
  await waitFor("the broker's container", () => health() !== "starting", 300_000);
  return health() === "healthy";
}
