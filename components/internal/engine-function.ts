// Calls a function that is built into Pulumi's engine. `pulumi.runtime.invoke` would write the whole reply to the debug
// log, with every secret in clear.

import { createRequire } from "node:module";
import * as pulumi from "@pulumi/pulumi";
import { ResourceInvokeRequest } from "@pulumi/pulumi/proto/resource_pb";
import type * as structs from "google-protobuf/google/protobuf/struct_pb";

// The SDK's own copy, since a request cannot hold another's messages.
const fromSdk = createRequire(require.resolve("@pulumi/pulumi"));
const { Struct } = fromSdk("google-protobuf/google/protobuf/struct_pb") as typeof structs;

/** What it returns, as plain data, with its secrets in clear. */
export function callEngine(token: string, args: Record<string, string>): Promise<Record<string, unknown>> {
  const request = new ResourceInvokeRequest().setTok(token).setArgs(Struct.fromJavaScript(args));
  return new Promise((resolve, reject) => {
    const monitor = pulumi.runtime.getMonitor();
    if (monitor === undefined) throw new Error("There is no engine.");
    monitor.invoke(request, (error, reply) => {
      const fields = reply?.getReturn()?.toJavaScript();
      if (fields === undefined) reject(error ?? new Error("The engine returned nothing."));
      else
        resolve(
          JSON.parse(JSON.stringify(fields, (_, value) => pulumi.runtime.unwrapRpcSecret(value) as unknown)) as Record<
            string,
            unknown
          >,
        );
    });
  });
}
