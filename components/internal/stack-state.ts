// What the stack held when this run began.

import * as pulumi from "@pulumi/pulumi";
import { type StoredComponent, storedComponents, type StoredResource } from "../../model/change/state";
import { callEngine } from "./engine-function";
import { isUnderMocks } from "./mocks";
import { currentRun } from "./scope";

const states = new WeakMap<object, Promise<StoredResource[] | undefined>>();

/**
 * Undefined, with a warning, if the engine will not say. It is read once, because the engine answers from its last
 * checkpoint, which soon includes this run's own steps.
 */
export function stackState(): Promise<StoredResource[] | undefined> {
  if (isUnderMocks()) return Promise.resolve([]);
  const state = states.get(currentRun()) ?? read();
  states.set(currentRun(), state);
  return state;
}

const components = new WeakMap<object, StoredComponent[]>();

/** Our components that declare objects on a broker. */
export async function deployedComponents(): Promise<StoredComponent[] | undefined> {
  const state = await stackState();
  if (state !== undefined && !components.has(state)) components.set(state, storedComponents(state));
  return state && components.get(state);
}

export function stackName(): string {
  return [pulumi.getOrganization(), pulumi.getProject(), pulumi.getStack()].join("/");
}

type OutputsByUrn = Record<string, { type: string; outputs?: StoredResource["outputs"] }>;

async function read(): Promise<StoredResource[] | undefined> {
  try {
    // Undocumented.
    const reply = await callEngine("pulumi:pulumi:readStackResourceOutputs", { stackName: stackName() });
    return Object.entries((reply.outputs ?? {}) as OutputsByUrn).map(([urn, { type, outputs = {} }]) => ({
      urn,
      type,
      outputs,
    }));
  } catch (error) {
    await pulumi.log.warn(
      `Cannot read the stack's state, so this run is not compared with the last: ${(error as Error).message}`,
    );
    return undefined;
  }
}
