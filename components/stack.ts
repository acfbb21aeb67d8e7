import { dirname, isAbsolute } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { findProjectFile, type ProjectFolders } from "../client/project";
import { planConfig } from "../client/stack-file";
import { reviewRun } from "../model/change/run";
import { VHOST_KEY } from "../model/change/logical-names";
import { typeToken } from "../model/change/state";
import { Broker, type BrokerArgs } from "./broker";
import { CONFIG_BATCH, inConfigBatch } from "./internal/batch";
import { known } from "./internal/inputs";
import { reportingProblems, stopOnDeclaration } from "./internal/refusal";
import { currentRun } from "./internal/scope";
import { deployedComponents } from "./internal/stack-state";
import { Topology, type TopologyArgs } from "./topology";

export interface StackOutputs {
  broker?: Pick<Broker, "endpoint" | "amqpAddress" | "metricsUrl" | "username" | "containerName">;
  topologies: Record<string, Pick<Topology, "vhost" | "exchanges" | "queues">>;
}

/** A map arrives as JSON. Anything else stays the text that it is, for validation to judge. */
function parsed(value: string): unknown {
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}

function projectFolders(): ProjectFolders {
  const program = process.cwd();
  // Not every language host says where the project is.
  const told = pulumi.getRootDirectory();
  const file = findProjectFile(isAbsolute(told) ? told : program);
  return { program, root: file === undefined ? program : dirname(file) };
}

function newTopology(name: string, args: TopologyArgs, provider: pulumi.ProviderResource | undefined): Topology {
  return inConfigBatch(() => new Topology(name, args, { providers: provider ? [provider] : [] }));
}

/**
 * A component sees to whatever leaves its vhost. Where the last topology of a vhost has been removed, an empty one
 * stands in for it, for as long as it has objects to retire or records of them to keep.
 */
async function windDown(provider: pulumi.ProviderResource | undefined): Promise<void> {
  const state = await deployedComponents();
  const providerUrn = (provider && (await known(provider.urn))) ?? "";
  const { constructed } = currentRun();
  const vhosts = new Set(constructed.map(({ plan }) => plan.definitions.vhost));
  const names = new Set(constructed.flatMap(({ type, name }) => (type === typeToken("Topology") ? name : [])));
  for (const { name, vhost, note, children } of state) {
    const isRemoved = note?.batch === CONFIG_BATCH && note.provider === providerUrn && !names.has(name);
    const hasWork = [...children.values()].some(({ isReleased, key }) => !isReleased && key !== VHOST_KEY);
    if (isRemoved && hasWork && vhost !== undefined && !vhosts.has(vhost)) newTopology(name, { vhost }, provider);
  }
}

/** Declares the broker and the topologies in the stack's `rabbitmq-topology:` config, and returns their outputs. */
export function declareStack(): StackOutputs {
  const entries = Object.entries(pulumi.runtime.allConfig()).map(([key, value]) => [key, parsed(value)] as const);
  const stack = { config: Object.fromEntries(entries), folders: projectFolders() };
  const plan = reportingProblems("The stack's config", () => planConfig(stack));

  // Each component does this too, but only after it is registered, and after the broker has begun to change.
  for (const vhost of plan.vhosts) stopOnDeclaration("The stack's config", reviewRun(vhost));

  const broker = plan.broker && new Broker("broker", plan.broker as BrokerArgs);
  const topologies = plan.topologies.map(({ name, args }) => {
    const { vhost, exchanges, queues } = newTopology(name, args, broker?.provider);
    return [name, { vhost, exchanges, queues }] as const;
  });

  void windDown(broker?.provider);

  const outputs: StackOutputs = { topologies: Object.fromEntries(topologies) };
  if (broker === undefined) return outputs;
  const { endpoint, amqpAddress, metricsUrl, username, containerName } = broker;
  return { ...outputs, broker: { endpoint, amqpAddress, metricsUrl, username, containerName } };
}
