// Calls a function that is built into Pulumi's engine. `pulumi.runtime.invoke` would write the whole reply to the debug
// log, with every secret in clear, and takes most of a second to decode a large state.

import { createRequire } from "node:module";
import type { Client } from "@grpc/grpc-js";
import * as pulumi from "@pulumi/pulumi";
import { ResourceInvokeRequest } from "@pulumi/pulumi/proto/resource_pb";
import type * as protobuf from "google-protobuf";
import type * as structs from "google-protobuf/google/protobuf/struct_pb";

// The SDK's own copy, since a request cannot hold another's messages.
const fromSdk = createRequire(require.resolve("@pulumi/pulumi"));
const { BinaryReader } = fromSdk("google-protobuf") as typeof protobuf;
const { Struct } = fromSdk("google-protobuf/google/protobuf/struct_pb") as typeof structs;

type Reader = protobuf.BinaryReader;
type Fields = Record<string, unknown>;

/** By the field numbers of `google.protobuf.Value`. */
const KINDS: Record<number, (reader: Reader) => unknown> = {
  1: (reader) => (reader.readEnum(), null),
  2: (reader) => reader.readDouble(),
  3: (reader) => reader.readString(),
  4: (reader) => reader.readBool(),
  5: (reader): unknown => pulumi.runtime.unwrapRpcSecret(readStruct(reader)),
  6: (reader) => mapFields(reader, () => readValue(reader)),
};

function mapFields<Item>(reader: Reader, read: (field: number) => Item): Item[] {
  const items: Item[] = [];
  reader.readMessage(items, () => {
    while (reader.nextField()) items.push(read(reader.getFieldNumber()));
  });
  return items;
}

const readValue = (reader: Reader): unknown => mapFields(reader, (kind) => KINDS[kind]?.(reader))[0];

function readStruct(reader: Reader): Fields {
  const struct = new Map<string, unknown>();
  mapFields(reader, () => {
    let key = "";
    mapFields(reader, (field) => (field === 1 ? (key = reader.readString()) : struct.set(key, readValue(reader))));
  });
  return Object.fromEntries(struct);
}

/** What an `InvokeResponse` returns, as plain data, with its secrets in clear. */
export function readReply(bytes: Uint8Array): Fields {
  const reader = new BinaryReader(bytes);
  if (!reader.nextField() || reader.getFieldNumber() !== 1) throw new Error("The engine returned nothing.");
  return readStruct(reader);
}

export function callEngine(token: string, args: Record<string, string>): Promise<Fields> {
  const request = new ResourceInvokeRequest().setTok(token).setArgs(Struct.fromJavaScript(args));
  return new Promise((resolve, reject) => {
    const monitor = pulumi.runtime.getMonitor() as unknown as Client | undefined;
    if (monitor === undefined) throw new Error("There is no engine.");
    monitor.makeUnaryRequest(
      "/pulumirpc.ResourceMonitor/Invoke",
      () => Buffer.from(request.serializeBinary()),
      readReply,
      request,
      (error, reply) => (error ? reject(error) : resolve(reply ?? {})),
    );
  });
}
