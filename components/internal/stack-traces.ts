// The SDK captures and source-maps dozens of stack traces for every resource, which is much of a large preview's time.
// Both remedies put back what they change, and neither alters a trace of the user's own.

type Formatter = NonNullable<typeof Error.prepareStackTrace>;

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

let skipping: { original: Formatter; wrapper: Formatter; components: number } | undefined;

/** Until `registered` settles, skips the source-mapping of traces that the SDK keeps only to debug leaked promises. */
export function skipLeakTraces(registered: Promise<unknown>): void {
  if (skipping === undefined) {
    const original = Reflect.get(Error, "prepareStackTrace") as Formatter | undefined;
    if (original === undefined || process.env.PULUMI_DEBUG_PROMISE_LEAKS) return;
    const wrapper: Formatter = (error, frames): unknown =>
      frames[0]?.getFunctionName() === "debuggablePromise" ? "" : original(error, frames);
    Error.prepareStackTrace = wrapper;
    skipping = { original, wrapper, components: 0 };
  }
  const current = skipping;
  current.components++;
  const release = () => {
    if (--current.components > 0) return;
    if (Error.prepareStackTrace === current.wrapper) Error.prepareStackTrace = current.original;
    skipping = undefined;
  };
  registered.then(release, release);
}
