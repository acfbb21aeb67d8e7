import * as pulumi from "@pulumi/pulumi";

/** An input's value, or undefined in a preview that does not know it yet. */
export async function known<T>(input: pulumi.Input<T>): Promise<pulumi.Unwrap<T> | undefined> {
  let value: pulumi.Unwrap<T> | undefined;
  // `isSecret` is the one public way to wait for an output, whether or not its callback runs.
  await pulumi.isSecret(pulumi.output(input).apply((resolved) => void (value = resolved)));
  return value;
}

/** Undefined too if it takes longer. */
export async function knownWithin<T>(
  milliseconds: number,
  input: pulumi.Input<T>,
): Promise<pulumi.Unwrap<T> | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => (timer = setTimeout(resolve, milliseconds, undefined)));
  return Promise.race([known(input).catch(() => undefined), late]).finally(() => clearTimeout(timer));
}

/** A stand-in for an `Input` that is not known yet, so that everything around it can be validated. */
export function plainOr<T>(input: pulumi.Input<T> | undefined, standIn: T): T | undefined {
  return pulumi.Output.isInstance(input) || input instanceof Promise ? standIn : input;
}
