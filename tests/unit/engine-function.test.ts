import assert from "node:assert/strict";
import * as pulumi from "@pulumi/pulumi";
import { InvokeResponse } from "@pulumi/pulumi/proto/provider_pb";
import fc from "fast-check";
import { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { readReply } from "../../components/internal/engine-function";

const reply = (fields) => new InvokeResponse().setReturn(Struct.fromJavaScript(fields)).serializeBinary();
const secret = (value) => ({ [pulumi.runtime.specialSigKey]: pulumi.runtime.specialSecretSig, value });

describe("the engine's reply", () => {
  it("is read as protobuf's own decoder reads it", () => {
    const same = (value) => {
      const bytes = reply({ value });
      assert.deepEqual(readReply(bytes), InvokeResponse.deserializeBinary(bytes).getReturn().toJavaScript());
    };
    fc.assert(fc.property(fc.jsonValue({ stringUnit: "binary" }), same), { seed: 20_270_102, numRuns: 500 });
  });

  it("has its secrets in clear, at any depth", () => {
    const bytes = reply({ outputs: secret({ users: [{ password: secret("s3cret"), tags: secret([]) }] }) });
    assert.deepEqual(readReply(bytes), { outputs: { users: [{ password: "s3cret", tags: [] }] } });
  });

  it("may be nested as deeply as a Kubernetes schema", () => {
    const deep = Array.from({ length: 200 }).reduce((properties) => ({ properties }), "");
    assert.deepEqual(readReply(reply(deep)), deep);
  });

  it("is refused if it returns nothing", () => {
    assert.throws(() => readReply(new InvokeResponse().serializeBinary()), /returned nothing/);
  });
});
