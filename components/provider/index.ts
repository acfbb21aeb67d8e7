// The provider of `Plumbing` and `Revision`. Pulumi runs it in a process of its own, which gets all the calls of one run.
// Stacks have this module's path in their state, as rabbitmq-topology/provider.

import type * as pulumi from "@pulumi/pulumi";
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { unpack } from "../../client/packing";
import type * as Connect from "./connect";
import type * as Deploy from "./deploy";
import type { Inputs, Stored } from "./inputs";
import type * as Sweep from "./sweep";

/** A preview needs none of these, and so does not wait for them to load. */
/* eslint-disable @typescript-eslint/no-require-imports */
const connecting = () => require("./connect") as typeof Connect;
const deploying = () => require("./deploy") as typeof Deploy;
const sweeping = () => require("./sweep") as typeof Sweep;
/* eslint-enable @typescript-eslint/no-require-imports */

/** The `Revision`s that the program has declared in this run. A destroy has none. */
const declared: Inputs[] = [];

/** The stack's, which the default provider for dynamic resources is given. */
let config: pulumi.dynamic.Config | undefined;

/** With its secrets in clear, and its settings wherever they are kept. */
function opened<Fields extends Stored>(fields: Fields): Fields {
  const { inClear, settingsIn } = connecting();
  return inClear({ ...fields, settings: fields.settings ?? settingsIn(config) });
}

/** Compared unpacked, since another zlib may pack the same declaration differently. */
function isReordering(one: string | undefined, other: string | undefined): boolean {
  const inOrder = (value: unknown): string =>
    typeof value !== "object" || value === null
      ? JSON.stringify(value)
      : `[${Object.entries(value as Record<string, unknown>)
          .map(([key, inner]) => (Array.isArray(value) ? "" : JSON.stringify(key)) + inOrder(inner))
          .sort()
          .join()}]`;
  return one !== undefined && other !== undefined && inOrder(unpack(one)) === inOrder(unpack(other));
}

/** Pulumi goes by the inputs. So they change when there is something to do, and stay as they are when there is not. */
function check(olds: Partial<Inputs>, news: Inputs): Promise<{ inputs: Inputs }> {
  const { isDue, isSweepDue, wishes, steps, expected, ...stated } = news;
  if (wishes !== undefined) declared.push(news);
  const { run = 0, sweep = 0 } = olds;
  const isRewritten = olds.digest === stated.digest && olds.declaration !== stated.declaration;
  if (isRewritten && isReordering(olds.declaration, stated.declaration)) stated.declaration = olds.declaration;
  const carried = { run, steps: olds.steps, ...(expected && { expected: olds.expected, sweep }) };
  if (!isDue && isDeepStrictEqual({ ...stated, ...carried }, olds)) return Promise.resolve({ inputs: olds as Inputs });
  return Promise.resolve({
    inputs: { ...stated, run: run + 1, steps, ...(expected && { expected, sweep: sweep + Number(isSweepDue) }) },
  });
}

function outputsOf(inputs: Inputs): Stored {
  const { stack, component, vhost, settings, protect, forceDestroy, alsoHeld, returns, digest, run } = inputs;
  const optional = { ...(settings && { settings }), ...(alsoHeld && { alsoHeld }), ...(returns && { returns }) };
  return { stack, component, vhost, protect, forceDestroy, digest, run, ...optional };
}

/** Pulumi prints the message, and for a deletion also the error as text and its stack. */
function withoutTrace(error: Error): never {
  throw Object.assign(error, { stack: "stopped", toString: () => "rabbitmq-topology" });
}

type Deploying = (inputs: Inputs, id: string) => Promise<void>;

/** `partial` gives what Pulumi should keep of one whose creation failed half way. */
function resource(
  deploy: Deploying,
  remove: (stored: Stored, id: string) => Promise<void>,
  partial?: (inputs: Inputs, id: string, error: Error) => object,
) {
  return {
    configure: (request: pulumi.dynamic.ConfigureRequest) => Promise.resolve(void (config = request.config)),
    check,
    async create(inputs: Inputs) {
      const id = randomUUID();
      await deploy(inputs, id).catch((error: Error) =>
        withoutTrace(Object.assign(error, partial?.(inputs, id, error))),
      );
      return { id, outs: outputsOf(inputs) };
    },
    // A failure here must leave the state as it was, or the next run would take its own number for done.
    async update(id: string, olds: Stored, news: Inputs) {
      // Pulumi also updates one whose creation failed, with steps that may have been taken since.
      if (olds.run !== news.run) await deploy(news, id).catch(withoutTrace);
      return { outs: outputsOf(news) };
    },
    delete: (id: string, stored: Stored) => remove(stored, id).catch(withoutTrace),
  };
}

export const Plumbing = resource(
  (inputs) => deploying().makePlumbing(opened(inputs)),
  (stored) => sweeping().sweep(opened(stored), undefined, declared.map(opened)),
  // So that a destroy finds what it made.
  (inputs, id, { message }) => {
    const { __provider } = inputs as { __provider?: string };
    return {
      id,
      properties: { ...outputsOf(inputs), digest: "", ...(__provider && { __provider }) },
      reasons: [message],
    };
  },
);

export const Revision = resource(
  (inputs, id) => deploying().revise(opened(inputs), id),
  (stored, id) => sweeping().sweep(opened(stored), id, declared.map(opened)),
);
