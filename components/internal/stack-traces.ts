// The SDK captures and source-maps dozens of stack traces for every resource, which is much of a large preview's time.

import { createRequire } from "node:module";

type Tracking = (promise: Promise<unknown>, context: unknown) => Promise<unknown>;

// An `import` can give a copy of the module, which the SDK does not call.
const debuggable = createRequire(__filename)("@pulumi/pulumi/runtime/debuggable") as { debuggablePromise: Tracking };
const track = debuggable.debuggablePromise;
let registering = 0;

/** `step` is synchronous, so no other code runs while traces are off. */
export function withoutStackTraces<T>(step: () => T): T {
  const original = Object.getOwnPropertyDescriptor(Error, "prepareStackTrace");
  const { stackTraceLimit } = Error;
  Error.prepareStackTrace = (error) => String(error);
  Error.stackTraceLimit = 0;
  try {
    return step();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
    if (original === undefined) Reflect.deleteProperty(Error, "prepareStackTrace");
    else Object.defineProperty(Error, "prepareStackTrace", original);
  }
}

function trackUntraced(...args: Parameters<Tracking>): Promise<unknown> {
  const { stackTraceLimit } = Error;
  // With a limit of 0 the empty trace would still be formatted.
  Reflect.set(Error, "stackTraceLimit", undefined);
  try {
    return track(...args);
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/**
 * The SDK goes on tracing its promises while it registers resources, in between the program's own steps. Until `work`
 * ends those traces alone are not taken. It prints them only when it is asked to debug a leak.
 */
export function withoutPromiseTraces<T>(work: Promise<T>): Promise<T> {
  if (process.env.PULUMI_DEBUG_PROMISE_LEAKS) return work;
  if (registering++ === 0) Reflect.set(debuggable, "debuggablePromise", trackUntraced);
  return work.finally(() => --registering === 0 && Reflect.set(debuggable, "debuggablePromise", track));
}
