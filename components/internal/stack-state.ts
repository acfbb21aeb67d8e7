// What the stack held when this run began.

import { setTimeout as sleep } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { PLUMBING_KEY, REVISION_KEY } from "../../model/change/logical-names";
import { type PlainResource, plainResources } from "../../model/change/plain-resources";
import { type StoredComponent, storedComponents, type StoredResource } from "../../model/change/state";
import { cached } from "../../model/util/collections";
import { printable } from "../../model/util/text";
import type { Stored } from "../provider/inputs";
import { callEngine } from "./engine-function";
import { isUnderMocks } from "./hosting";
import { refusal } from "./refusal";
import { currentRun } from "./run";

/** Before each try. */
const WAITS = [0, 1000, 2000, 4000];

interface State {
  resources: StoredResource[];
  components: StoredComponent[];
  plain: Map<string, PlainResource>;
}

const states = new WeakMap<object, Promise<State>>();

/** It is read once, because the engine answers from its last checkpoint, which soon includes this run's own steps. */
function state(): Promise<State> {
  return cached(states, currentRun(), async () => {
    const resources = isUnderMocks() ? [] : await readPatiently();
    const components = storedComponents(resources);
    return {
      resources,
      components,
      plain: new Map(plainResources(resources, components).map((one) => [one.urn, one])),
    };
  });
}

export const stackState = async (): Promise<StoredResource[]> => (await state()).resources;

export const storedComponentsOfRun = async (): Promise<StoredComponent[]> => (await state()).components;

/** What each of our components last told its own resources. */
export async function deployedComponents(): Promise<Stored[]> {
  return (await state()).components.flatMap(({ children }) => {
    const outputs = { ...children.get(PLUMBING_KEY)?.outputs, ...children.get(REVISION_KEY)?.outputs };
    return outputs.component === undefined ? [] : (outputs as unknown as Stored);
  });
}

/** Those that the program has not constructed, so far. */
export async function absentComponents(): Promise<Stored[]> {
  const deployed = await deployedComponents();
  return deployed.filter(({ component }) => !currentRun().members.some(({ id }) => id === component));
}

/** By URN. */
export const storedPlainResources = async (): Promise<Map<string, PlainResource>> => (await state()).plain;

export function stackName(): string {
  return [pulumi.getOrganization(), pulumi.getProject(), pulumi.getStack()].join("/");
}

async function readPatiently(): Promise<StoredResource[]> {
  let cause = "";
  for (const wait of WAITS) {
    if (wait > 0) await sleep(wait);
    // A self-managed backend in the layout from before projects takes only a stack's own name.
    const name = cause.includes("invalid character '/'") ? pulumi.getStack() : stackName();
    try {
      return await read(name);
    } catch (error) {
      cause = (error as Error).message;
    }
  }
  throw refusal(
    `Cannot read the stack's state, so this run cannot tell what it would delete, and was stopped: ${printable(cause)}\n` +
      "Run it again once pulumi stack export works.",
  );
}

type OutputsByUrn = Record<string, { type: string; outputs?: StoredResource["outputs"] }>;

async function read(name: string): Promise<StoredResource[]> {
  // Undocumented.
  const reply = await callEngine("pulumi:pulumi:readStackResourceOutputs", { stackName: name });
  const byUrn = Object.entries((reply.outputs ?? {}) as OutputsByUrn);
  return byUrn.map(([urn, { type, outputs = {} }]) => ({ urn, type, outputs }));
}
