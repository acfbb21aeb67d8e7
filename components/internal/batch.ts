// Which components a program constructs together. When one of a batch is here and another is not, the other has
// been removed from the program, whereas any other component may be yet to come.

import { setTimeout as sleep } from "node:timers/promises";
import { FIRST_BATCH } from "../../model/change/succession";
import { isPlugin } from "./hosting";
import { currentRun } from "./scope";
import { deployedComponents } from "./stack-state";

const QUIET_TIME = 1000;

let batch: string | undefined = FIRST_BATCH;
const endBatch = () => queueMicrotask(() => (batch = undefined));
endBatch();

export function batchOf(type: string, name: string): string {
  if (isPlugin()) return `${type} ${name}`;
  if (batch === undefined) endBatch();
  return (batch ??= `${type} ${name}`);
}

export const CONFIG_BATCH = "config";

/** For the topologies of the stack's config, which come together whenever the program gets to them. */
export function inConfigBatch<T>(construct: () => T): T {
  const outer = batch;
  batch = CONFIG_BATCH;
  try {
    return construct();
  } finally {
    batch = outer;
  }
}

/** Resolves once the components that the program constructs together with this one are all here. */
export async function restOfBatch(): Promise<void> {
  if (!isPlugin() || (await deployedComponents()).length === 0) return;
  const { constructed } = currentRun();
  for (let count = 0; count < constructed.length; await sleep(QUIET_TIME)) count = constructed.length;
}
