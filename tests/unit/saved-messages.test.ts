import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { joinTable, tagged } from "../../client/amqp/field-table";
import { AmqpMessage } from "../../client/amqp/message";
import { PROPERTY_KINDS } from "../../model/held/held-message";
import { fromLine, toPieces } from "../../client/amqp/saved-format";
import { readChosen, SavedFile, scanSaved } from "../../client/saved-file";
import { scratchFolder } from "../support/broker";

const toLine = (queue, message) => `${[...toPieces(queue, message)].join("")}\n`;

const SEEDED = { seed: 6, numRuns: 300 };
const exactly = (size: number) =>
  fc.uint8Array({ minLength: size, maxLength: size }).map((bytes) => Buffer.from(bytes));
const bytes = fc.oneof(fc.uint8Array(), fc.string({ unit: "binary" })).map((value) => Buffer.from(value));
const SIZES = { b: 1, B: 1, t: 1, s: 2, u: 2, I: 4, i: 4, f: 4, D: 5, l: 8, L: 8, T: 8, d: 8, V: 0 };
const ODD_FLOATS = ["7ff8000000000001", "fff0000000000000", "8000000000000000"].map((hex) =>
  tagged("d", Buffer.from(hex, "hex")),
);

const { table } = fc.letrec((tie) => ({
  table: fc.array(fc.record({ name: bytes, value: tie("value") }), { maxLength: 4 }).map(joinTable),
  value: fc.oneof(
    { maxDepth: 4 },
    ...Object.entries(SIZES).map(([tag, size]) => exactly(size).map((content) => tagged(tag, content))),
    ...["S", "x"].map((tag) => bytes.map((content) => tagged(tag, content))),
    fc.constantFrom(...ODD_FLOATS),
    tie("table").map((content) => tagged("F", content)),
    fc.array(tie("value"), { maxLength: 3 }).map((items) => tagged("A", Buffer.concat(items))),
  ),
}));
const KINDS = { text: bytes, table, octet: exactly(1), time: exactly(8) };
const properties = fc
  .record(Object.fromEntries(Object.entries(PROPERTY_KINDS).map(([name, kind]) => [name, KINDS[kind]])), {
    requiredKeys: [],
  })
  .map((record) => ({ ...record }));

const LINE = {
  version: 1,
  queue: "q",
  exchange: "orders",
  routingKey: "order.paid",
  properties: { headers: [{ name: "id", type: "int64", value: "9007199254740993" }], deliveryMode: 2 },
  body: { base64: "AP8=" },
};
const withHeader = (header) => ({ ...LINE, properties: { headers: [{ name: "h", ...header }] } });

describe("saved messages", () => {
  it("keeps every byte on the wire and in a file", () => {
    const survives = (key, given, body) => {
      assert.deepEqual(new AmqpMessage("x", key, given, body).properties, given);
      const { message } = fromLine(toLine("q", new AmqpMessage("x", key, given, body)));
      assert.deepEqual([message.keyBytes, message.properties, message.body], [key, given, body]);
    };
    fc.assert(fc.property(bytes, properties, bytes, survives), SEEDED);
  });

  it("reads and writes version 1 as documented", () => {
    const { message } = fromLine(JSON.stringify(LINE));
    assert.equal(message.properties.headers.toString("hex"), "0269646c0020000000000001");
    assert.deepEqual(message.body, Buffer.of(0, 255));
    assert.equal(toLine("q", message).replace(/"summary":\{.*?\},/, ""), `${JSON.stringify(LINE)}\n`);
  });

  it("keeps a header that is nested 5,000 deep", () => {
    let value = tagged("V");
    for (let depth = 0; depth < 5000; depth++) value = tagged("A", value);
    const given = { headers: joinTable([{ name: Buffer.from("deep"), value }]) };
    const message = new AmqpMessage("x", Buffer.from("k"), given, Buffer.alloc(0));
    assert.ok(Array.isArray(message.header("deep")));
    assert.deepEqual(fromLine(toLine("q", message)).message.properties, given);
  });

  for (const [what, line, reason] of [
    ["a later version", { ...LINE, version: 2 }, /version is 2, and this program reads version 1/],
    ["bad base64", { ...LINE, body: { base64: "A!P8" } }, /body: This is not valid base64/],
    ["a key that is too long", { ...LINE, routingKey: "k".repeat(256) }, /routingKey: .* 255 bytes/],
    ["a mistyped property", { ...LINE, properties: { messageID: "1" } }, /properties: .*messageID/],
    [
      "a rounded integer",
      withHeader({ type: "int64", value: 2 ** 60 }),
      /headers\[0\]\.value: Write a 64-bit integer as text/,
    ],
    ["a number out of range", withHeader({ type: "int8", value: 128 }), /headers\[0\]\.value: .*out of range/],
    ["an unknown type", withHeader({ type: "long", value: "1" }), /headers\[0\]\.type/],
  ] as const) {
    it(`refuses ${what}`, () => assert.throws(() => fromLine(JSON.stringify(line)), reason));
  }

  describe("in a file", () => {
    const line = JSON.stringify(LINE);
    async function read(content: string | Buffer, keys = []) {
      const file = join(scratchFolder(), "saved.jsonl");
      writeFileSync(file, content);
      await scanSaved(file, "q", (message) => Promise.resolve(keys.push(message.key) > 0), {});
      return keys;
    }

    it("takes a byte order mark, Windows line ends and blank lines", async () => {
      assert.deepEqual(await read(`\uFEFF${line}\r\n\r\n${line}`), ["order.paid", "order.paid"]);
    });

    it("keeps the lines that it saved readable when the disk fills part way through the next", async () => {
      const path = join(scratchFolder(), "saved.jsonl");
      const message = new AmqpMessage("orders", Buffer.from("k"), {}, Buffer.from("café"));
      const saving = SavedFile.use(path, async (file) => {
        await file.append("q", message);
        file.handle.appendFile = async (bytes) => {
          await file.handle.write(bytes.slice(0, 20));
          throw new Error("ENOSPC");
        };
        await file.append("q", message);
      });
      await assert.rejects(saving, /Cannot save to .*ENOSPC/);
      assert.equal((await readChosen(path, "q")).size, 1);
    });

    it("refuses a file that has a fault before it sends any of it", async () => {
      const sent = [];
      const other = JSON.stringify({ ...LINE, queue: "other" });
      await assert.rejects(read(`${line}\n${other}\n`, sent), /line 2: It was saved from "other", not "q"/);
      await assert.rejects(
        read(Buffer.from(`${line}\n${line.replace("paid", "payé")}`, "latin1"), sent),
        /is not UTF-8/,
      );
      assert.deepEqual(sent, []);
    });
  });
});
