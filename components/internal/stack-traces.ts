// The SDK captures and source-maps dozens of stack traces for every resource, which is much of a large preview's time.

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
