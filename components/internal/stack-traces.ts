// The SDK captures and source-maps dozens of stack traces for every resource, which is much of a large preview's time.

let registering = 0;
let restore: () => unknown;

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

/**
 * The SDK goes on tracing its promises while it registers resources, in between the program's own steps. Until `work`
 * ends those traces alone are not formatted. It prints them only when it is asked to debug a leak.
 */
export function withoutPromiseTraces<T>(work: Promise<T>): Promise<T> {
  const format = Reflect.get(Error, "prepareStackTrace") as typeof Error.prepareStackTrace | undefined;
  if (format === undefined || process.env.PULUMI_DEBUG_PROMISE_LEAKS) return work;
  if (registering++ === 0) {
    const skipping: typeof format = (error, frames): unknown =>
      frames[0]?.getFunctionName() === "debuggablePromise" ? "" : format(error, frames);
    Error.prepareStackTrace = skipping;
    restore = () => Error.prepareStackTrace === skipping && (Error.prepareStackTrace = format);
  }
  return work.finally(() => --registering === 0 && restore());
}
