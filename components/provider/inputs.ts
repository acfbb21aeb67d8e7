// What a `Plumbing` and a `Revision` are given. A later release reads these from the state, so the fields are permanent.

import { pack, unpack } from "../../client/packing";
import type { Step } from "../../model/change/steps";
import type { AcceptArgs } from "../../model/declaration/arguments";

/** All that is needed to sweep with no program. It is in the outputs too. */
export interface Stored {
  stack: string;
  component: string;
  vhost: string;
  /** The RabbitMQ provider's settings, as secret JSON. Left out where they are in the config that Pulumi gives our provider. */
  settings?: string;
  /** Something of the component is protected. */
  protect: boolean;
  forceDestroy: boolean;
  /** What it declares and a plain resource holds too. */
  alsoHeld?: string[];
  /** For a `Plumbing`, how often it has found its claim gone, and so its users too. Left out for never. */
  returns?: number;
  /** Of the plan. */
  digest: string;
  /** Rises whenever there is something to do. */
  run?: number;
}

/** What a sweep must know of the program. It holds for one run, and is not stored. */
export interface Wishes {
  needed: string[];
  users: string[];
  accept: AcceptArgs[];
  abandoned: string[];
}

/** As the program gives them. `check` turns them into what is stored. */
export interface Inputs extends Stored {
  steps: string;
  /** For a `Plumbing`, the component's arguments, for the commands. */
  declaration?: string;
  /** For a `Revision`, what its `Plumbing` and the RabbitMQ provider must have made. */
  expected?: string;
  /** It rises when there is something to sweep, which replaces a `Revision`. */
  sweep?: number;
  isDue?: boolean;
  isSweepDue?: boolean;
  /** As JSON. */
  wishes?: string;
}

type Packed = Omit<Step, "after"> & { after: number[] };

export function packSteps(steps: Step[]): string {
  const places = new Map(steps.map((one, at) => [one, at]));
  return pack(
    steps.map((one, at) => ({
      ...one,
      after: one.after.flatMap((earlier) => (places.has(earlier) ? at - (places.get(earlier) ?? 0) : [])),
    })),
  );
}

export function unpackSteps(text: string): Step[] {
  const steps: Step[] = [];
  for (const one of unpack(text) as Packed[])
    steps.push({ ...one, after: one.after.map((back) => steps.at(-back)) } as Step);
  return steps;
}
