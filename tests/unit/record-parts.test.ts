import assert from "node:assert/strict";
import fc from "fast-check";
import { joinParts, partsOfRecord } from "../../model/rabbitmq/record-parts";
import { recordBinding } from "../../model/rabbitmq/records";
import { fitsRequest } from "../../model/rabbitmq/refusals";

const record = (objects) => recordBinding({ stack: "acme/shop/prod", says: "owns", generation: 1, objects });

describe("a record's parts", () => {
  const large = fc.array(fc.string({ unit: "grapheme", minLength: 100, maxLength: 300 }), {
    minLength: 60,
    maxLength: 90,
  });

  it("each fit the broker's limit, give the record back in any order, and count only when all are there", () =>
    fc.assert(
      fc.property(large, fc.nat(), (objects, pick) => {
        const parts = partsOfRecord(record(objects));
        assert.ok(parts.length > 1 && parts.every(fitsRequest));
        assert.deepEqual(joinParts(parts.toReversed()), { whole: [record(objects)], loose: [] });
        const some = parts.toSpliced(pick % parts.length, 1);
        assert.deepEqual(joinParts(some), { whole: [], loose: some });
      }),
      { seed: 1, numRuns: 10 },
    ));

  it("are none for a record that fits, which is stored as it always was", () =>
    assert.deepEqual(partsOfRecord(record(["queue billing"])), []));

  it("keep their format", () => {
    const [first, second] = partsOfRecord(record(["x".repeat(5000)]));
    assert.deepEqual(
      [first.routingKey, { ...second.arguments, text: undefined }, first.arguments.text.length],
      ["part", { record: "c86716d72b36a17493819e3bff83be87", number: 2, of: 2, text: undefined }, 4800],
    );
    assert.match(Buffer.from(first.arguments.text, "base64").toString(), /^\["owns",{"generation":1,"objects":\["xxx/);
  });
});
