// Everything that a Broker finds out before it lets Pulumi touch its container.

import * as pulumi from "@pulumi/pulumi";
import { BrokerError } from "../../client/management";
import { dockerNameOf, planBroker } from "../../model/declaration/broker";
import type { BrokerDeclaration, BrokerPorts } from "../../model/declaration/broker-arguments";
import { enabledPluginsFile } from "../../model/declaration/broker-settings";
import { quote } from "../../model/util/text";
import { movePorts, planRecovery, type Recovery } from "./broker-container";
import { answering, deployedBroker, reviewUpgrade } from "./broker-upgrade";
import { engineOf, type FoundEngine } from "./docker-context";
import { isUnderMocks } from "./hosting";
import { known } from "./inputs";
import { refusal, refusalFor } from "./refusal";
import type { RunningBroker } from "./run";
import { stackState } from "./stack-state";

/** Stands for an input that is not known yet. */
export const LATER = "later";

export interface BrokerReview extends Omit<Recovery, "isRunning"> {
  movedPorts: BrokerPorts;
  /** Undefined unless it is deployed. */
  before?: RunningBroker;
  /** What must be done to the running broker before its container goes. */
  prepare?: () => Promise<void>;
}

export function dockerName(name: string): string {
  return dockerNameOf(pulumi.getProject(), pulumi.getStack(), name);
}

export function asRefusal(name: string): (error: unknown) => never {
  return (error) => {
    if (error instanceof BrokerError) throw refusal(`${quote(name)} is left as it is. ${error.message}`);
    throw refusalFor(quote(name), error);
  };
}

/** Changes nothing. It judges what the constructor could not: inputs that came as outputs, and the change from what is deployed. */
export async function reviewBroker(
  broker: pulumi.Resource,
  name: string,
  args: BrokerDeclaration & Partial<Record<"image" | "username" | "password", pulumi.Input<string>>>,
  found?: FoundEngine,
): Promise<BrokerReview> {
  const valueOf = async (input?: pulumi.Input<string>) =>
    input === undefined ? undefined : ((await known(input)) ?? (pulumi.runtime.isDryRun() ? LATER : undefined));
  const [state, image, username, password] = await Promise.all([
    stackState(),
    valueOf(args.image),
    valueOf(args.username),
    valueOf(args.password),
  ]);
  const plan = planBroker({ ...args, image, username, password });
  if (isUnderMocks()) return { movedPorts: {} };
  const deployed = deployedBroker(state, name);
  if (found && deployed?.contextHost && deployed.contextHost !== found.host) {
    throw refusal(
      `${quote(name)} has its data in the Docker engine at ${deployed.contextHost}, and this run would use another. ` +
        `Name the engine: pulumi config set docker:host ${deployed.contextHost}`,
    );
  }

  const engine = await engineOf(broker, found);
  const { isRunning, ...recovery } = await planRecovery(broker, engine, dockerName(name), deployed);
  const [moved = {}, held = []] = [deployed?.movedPorts, isRunning ? deployed?.container?.ports : []];
  const movedPorts = engine.isLocal ? await movePorts(broker, plan, args.ports ?? {}, moved, held) : {};
  if (deployed === undefined) return { ...recovery, movedPorts };

  const before = {
    management: isRunning ? (await answering(deployed))?.management : undefined,
    gainsAbilities: deployed.image !== plan.image || deployed.container?.plugins !== enabledPluginsFile(plan.plugins),
  };
  if (isRunning && before.management === undefined) {
    const restart = `docker restart ${dockerName(name)}`;
    await pulumi.log.warn(
      `The broker does not answer as the last run left it. If this run fails, try: ${restart}`,
      broker,
    );
  }
  const { warnings = [], prepare } = image === LATER ? {} : await reviewUpgrade(deployed, plan);
  for (const warning of warnings) await pulumi.log.warn(warning, broker);
  return { ...recovery, movedPorts, before, prepare };
}
