// What the commands for held messages read and print, where that needs no broker.

import assert from "node:assert/strict";
import { mock } from "node:test";
import { sayMessage } from "../../cli/message-view";
import { bodyFor } from "../../cli/new-body";
import { joinTable, tagged } from "../../client/amqp/field-table";
import { AmqpMessage } from "../../client/amqp/message";
import { CHECKOUT } from "../../dev/system";
import { cli, start } from "../support/process";

/** Runs code in a process of its own, for its standard streams. */
const script = (code: string, options = {}) =>
  start(process.execPath, ["--require", require.resolve("tsx/cjs"), "--eval", code], { cwd: CHECKOUT, ...options });

const message = (properties) => new AmqpMessage("orders", Buffer.from("k"), properties, Buffer.from("1\n2\n"));

describe("a new body", () => {
  it("comes from standard input with -", async () => {
    const input = "é".repeat(100_000);
    const code = 'require("./cli/new-body.ts").readNewBody("-").then(({ bytes }) => process.stdout.write(bytes))';
    assert.equal((await script(code, { input }).done).output, input);
  });

  it("is refused before a broker is needed, if it is empty or shares standard input with --only", async () => {
    const mend = (...args) => cli(["mend", "billing.parked", "--new-body", "-", ...args]);
    const [empty, shared] = await Promise.all([mend("--id", "a"), mend("--only", "-")]);
    assert.deepEqual([empty.status, empty.stderr], [2, '"standard input" is empty, so nothing was sent.\n']);
    assert.match(shared.stderr, /cannot both read standard input/);
  });

  it("must be one JSON document only where the content type says so", () => {
    const lines = { file: "fixed", bytes: Buffer.from("1\n3\n") };
    const sentAs = (type: string) => bodyFor(message({ contentType: Buffer.from(type) }), lines);
    for (const type of ["application/json; charset=utf-8", "application/json-patch+json", "JSON"])
      assert.throws(() => sentAs(type), /"fixed" is not valid JSON/, type);
    for (const type of ["application/x-ndjson", "application/jsonl", "application/json-seq"])
      assert.deepEqual(sentAs(type), lines.bytes);
  });
});

describe("a printed message", () => {
  it("has a header whose name only begins as the broker's do", () => {
    const names = ["x-first-death-queue", "x-delivery-count", "x-delivery-count-limit", "x-topology-replays"];
    const headers = joinTable(names.map((name) => ({ name: Buffer.from(name), value: tagged("V") })));
    const log = mock.method(console, "log", () => undefined);
    try {
      sayMessage({ message: message({ headers }), publishedTo: "orders", key: "k" });
    } finally {
      log.mock.restore();
    }
    const lines = log.mock.calls.map((call) => call.arguments[0]);
    assert.ok(lines.includes('  headers {"x-delivery-count-limit":null}'), lines.join("\n"));
  });
});

describe("a long report", () => {
  const code = `process.stdout.on("error", () => undefined);
    require("./cli/output.ts").printPieces(Array(20).fill("x".repeat(200_000))).then(() => console.error("ended"))`;

  it("is printed whole, and is no error if its reader goes", async () => {
    const [read, cut] = [script(code), script(code)];
    cut.child.stdout.once("data", () => cut.child.stdout.destroy());
    const [whole, part] = await Promise.all([read.done, cut.done]);
    assert.deepEqual([whole.stdout.length, part.status, part.stderr], [4_000_000, 0, "ended\n"]);
  });
});
