// What the stack held when this run began.

import { createRequire } from "node:module";
import * as pulumi from "@pulumi/pulumi";
import type { InvokeResponse } from "@pulumi/pulumi/proto/provider_pb";
import { ResourceInvokeRequest } from "@pulumi/pulumi/proto/resource_pb";
import type * as structs from "google-protobuf/google/protobuf/struct_pb";
import { type StoredComponent, storedComponents, type StoredResource } from "../../model/change/state";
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

/** Not by `pulumi.runtime.invoke`, which writes the whole reply to the debug log, with every secret in clear. */
async function askEngine(): Promise<OutputsByUrn> {
  // The SDK's own copy, since a request cannot hold another's messages.
  const { Struct } = createRequire(require.resolve("@pulumi/pulumi"))(
    "google-protobuf/google/protobuf/struct_pb",
  ) as typeof structs;
  const request = new ResourceInvokeRequest()
    // Built into the engine, and undocumented.
    .setTok("pulumi:pulumi:readStackResourceOutputs")
    .setArgs(Struct.fromJavaScript({ stackName: stackName() }));
  const monitor = pulumi.runtime.getMonitor();
  if (monitor === undefined) throw new Error("There is no engine.");
  const reply = await new Promise<InvokeResponse>((resolve, reject) =>
    monitor.invoke(request, (error, answer) => (error ? reject(error) : resolve(answer))),
  );
  const { outputs } = pulumi.runtime.deserializeProperties(reply.getReturn() ?? new Struct());
  return (pulumi.runtime.unwrapRpcSecret(outputs) ?? {}) as OutputsByUrn;
}

async function read(): Promise<StoredResource[] | undefined> {
  try {
    return Object.entries(await askEngine()).map(([urn, { type, outputs = {} }]) => ({ urn, type, outputs }));
  } catch (error) {
    await pulumi.log.warn(
      `Cannot read the stack's state, so this run is not compared with the last: ${(error as Error).message}`,
    );
    return undefined;
  }
}
