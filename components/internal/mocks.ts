import * as pulumi from "@pulumi/pulumi";

/** A user's unit test has no engine behind it, and must reach neither a broker nor the stack's state. */
export function isUnderMocks(): boolean {
  return pulumi.runtime.getEngine() === undefined;
}
