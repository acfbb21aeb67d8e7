// What has become of a Broker's container since the last run, which Pulumi's state does not show, and which ports it can have.

import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import * as pulumi from "@pulumi/pulumi";
import { isTaken } from "../../client/ports";
import type { BrokerPlan } from "../../model/declaration/broker";
import type { BrokerPorts } from "../../model/declaration/broker-arguments";
import { DeclarationError } from "../../model/util/problems";
import { shellWord } from "../../model/util/shell";
import { quote } from "../../model/util/text";
import type { DeployedBroker } from "./broker-upgrade";
import { refusal } from "./refusal";
import { currentRun } from "./run";

export const BOOT_SECONDS = 300;

export interface Engine {
  /** What tells the `docker` command to use the provider's engine. */
  flags: string[];
  isLocal: boolean;
}

export interface Recovery {
  isRunning: boolean;
  /** The value of `REPLACES_LABEL`. */
  replaces?: string;
  /** The same for an image that has been deleted, so that it is pulled again. */
  imageReplaces?: string;
}

/** Null if there is no such object, and undefined if Docker cannot be asked. */
async function inspect({ flags }: Engine, kind: string, name: string, format = "found") {
  const words = [...flags, kind, "inspect", "--format", format, "--", name];
  return promisify(execFile)("docker", words, { timeout: 15_000 }).then(
    ({ stdout }) => stdout.trim(),
    ({ stderr = "" }: { stderr?: string }) =>
      new RegExp(`no such (${kind}|object)`, "i").test(stderr) ? null : undefined,
  );
}

/** After a reboot it may still be starting. */
async function settledStatus(engine: Engine, id: string) {
  for (const deadline = Date.now() + BOOT_SECONDS * 1000; ; await sleep(1000)) {
    const status = await inspect(engine, "container", id, "{{.State.Status}} {{.State.Health.Status}}");
    if (status !== "running starting" || Date.now() > deadline) return status;
  }
}

export async function planRecovery(
  broker: pulumi.Resource,
  engine: Engine,
  name: string,
  deployed: DeployedBroker | undefined,
): Promise<Recovery> {
  const container = deployed?.container;
  const kept = { replaces: container?.replaces, imageReplaces: deployed?.imageReplaces };
  if (container === undefined && (await inspect(engine, "container", name))) {
    throw refusal(
      `Docker has a container ${quote(name)} that this stack's state does not list. Its data is in a volume, which stays. ` +
        `Unless another stack uses it, run: docker rm --force ${name}`,
    );
  }
  if (deployed === undefined) return { isRunning: false };
  const status = container && (await settledStatus(engine, container.id));
  if (container && (status === undefined || status?.startsWith("running"))) return { ...kept, isRunning: true };

  if ((await inspect(engine, "volume", name)) === null) {
    throw refusal(
      `This Docker engine has neither the container ${quote(name)} nor its volume. If they are in another engine, name it with docker:host. ` +
        `To start again with an empty broker, run this, and then up: pulumi state delete --force --target-dependents ${shellWord(deployed.urn)}`,
    );
  }
  if (container) {
    const what = status === null ? "has been removed" : "is not running";
    await pulumi.log.info(
      `The container ${quote(name)} ${what}. A new one takes its place, with the same data.`,
      broker,
    );
  }
  const { imageId } = deployed;
  const hasLostImage = imageId !== undefined && (await inspect(engine, "image", imageId)) === null;
  return { isRunning: false, replaces: container?.id, imageReplaces: hasLostImage ? imageId : kept.imageReplaces };
}

/** Of the ports that the user did not give, those that must differ from the default. One that has moved stays there. */
export async function movePorts(
  broker: pulumi.Resource,
  { address, ports }: BrokerPlan,
  given: BrokerPorts,
  moved: BrokerPorts,
  held: number[],
): Promise<BrokerPorts> {
  const { claimedPorts } = currentRun();
  async function claim(port: number): Promise<boolean> {
    if (claimedPorts.has(`${address}:${port}`)) return false;
    claimedPorts.add(`${address}:${port}`);
    return held.includes(port) || !(await isTaken(port, address));
  }
  const keys = Object.keys(ports) as (keyof BrokerPorts)[];
  for (const key of keys.filter((one) => given[one] !== undefined)) {
    if (await claim(ports[key])) continue;
    const message = `Something else listens on ${address}:${ports[key]}. Stop it, or give another port.`;
    throw new DeclarationError([{ path: ["ports", key], message }]);
  }
  const chosen: BrokerPorts = {};
  for (const key of keys.filter((one) => given[one] === undefined)) {
    const wanted = moved[key] ?? ports[key];
    let port = wanted;
    while (!(await claim(port))) port++;
    if (port !== ports[key]) chosen[key] = port;
    if (port !== wanted)
      await pulumi.log.warn(`Port ${wanted} is taken, so the broker's ${key} port is ${port}.`, broker);
  }
  return chosen;
}
