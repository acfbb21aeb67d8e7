import assert from "node:assert/strict";
import { deflateSync, gzipSync } from "node:zlib";
import { Command } from "commander";
import { filterOf, grouping, withFilterOptions } from "../../cli/message-options";
import { edited } from "../../client/amqp/edit";
import { joinTable, numberValue, tagged } from "../../client/amqp/field-table";
import { AmqpMessage } from "../../client/amqp/message";
import { errorInBody, factsAsJson, factsOf } from "../../model/held/facts";
import { groupValue } from "../../model/held/grouping";
import { Origins } from "../../model/held/origins";
import { MessageSelection } from "../../model/held/selection";
import { planTopology } from "../../model/plan";
import { Router } from "../../model/rabbitmq/routing/router";
import { SHOP } from "../support/operations";

function message(body: string | Buffer, headers = {}, properties = {}) {
  const fields = Object.entries(headers).map(([name, value]) => ({
    name: Buffer.from(name),
    value: typeof value === "number" ? numberValue("int64", value) : tagged("S", Buffer.from(value)),
  }));
  const texts = Object.entries(properties).map(([name, value]) => [name, Buffer.from(value)]);
  const all = { ...Object.fromEntries(texts), headers: joinTable(fields) };
  return new AmqpMessage("billing.retry", Buffer.from("order.paid"), all, Buffer.from(body));
}

const origins = new Origins(new Router(planTopology("shop", SHOP).definitions), "billing.parked");

async function parsed(...args: string[]) {
  const command = withFilterOptions(new Command().exitOverride().configureOutput({ outputError: () => undefined }));
  return filterOf("billing.parked", command.parse(args, { from: "user" }).opts());
}

/** True, false, or why the filter could not tell. */
async function verdict(held, ...args: string[]) {
  const selection = new MessageSelection(await parsed(...args), origins);
  return selection.takes(held) || (Object.keys(selection.doubts)[0] ?? false);
}

describe("choosing messages", () => {
  const ORDER = '{"id": 9007199254740993, "a.b": null, "items": [{"sku": "x=1"}], "paid": true}';

  it("goes by a field of a JSON body, compressed or not, and rounds no number", async () => {
    for (const held of [
      message(ORDER),
      message(`\uFEFF${ORDER}`),
      message(gzipSync(ORDER)),
      message(deflateSync(ORDER), { compression: "application/x-gzip" }),
    ]) {
      for (const field of ["id=9007199254740993", "items.0.sku=x=1", ".items[0].sku", "a\\.b=null", "paid=true"])
        assert.equal(await verdict(held, "--field", field), true, field);
      for (const field of ["id=9007199254740992", "constructor", "items.length", "a.b"])
        assert.equal(await verdict(held, "--field", field), false, field);
      assert.deepEqual([await verdict(held, "--body", "x=1"), await verdict(held, "--body", "x.1")], [true, false]);
    }
  });

  it("takes a number however it is spelt, and text only as it is", async () => {
    const held = message('{"amount": 12.50, "code": "12.5", "none": 0}');
    const fields = ["amount=12.50", "amount=12.5", "code=12.50", "none="];
    assert.deepEqual(await Promise.all(fields.map((field) => verdict(held, "--field", field))), [
      true,
      true,
      false,
      false,
    ]);
  });

  it("says why it cannot judge a body, and does not unpack a bomb", async () => {
    assert.equal(await verdict(message("<a/>"), "--field", "a"), "not-json");
    assert.equal(await verdict(message(gzipSync(Buffer.alloc(5 * 2 ** 20))), "--body", "a"), "too-large");
    assert.equal(await verdict(message("a", {}, { contentEncoding: "gzip" }), "--body", "a"), "corrupt");
    assert.equal(await verdict(message("[".repeat(50_000) + "]".repeat(50_000)), "--field", "0=1"), false);
    assert.equal(await verdict(message("<a/>"), "--field", "a", "--key", "other"), false);
  });

  it("goes by a time or an age, which includes its own second", async () => {
    const held = message("", { "MT-Fault-Timestamp": "2027-01-02T03:04:05.6789012Z" });
    assert.equal(await verdict(held, "--since", "2027-01-02T03:04:05Z", "--until", "2027-01-02 04:04:05+01:00"), true);
    assert.equal(await verdict(held, "--until", "2027-01-02T03:04Z"), false);
    const recent = message("", { timestamp_in_ms: Date.now() - 3_600_000 });
    assert.deepEqual([await verdict(recent, "--since", "2h"), await verdict(recent, "--until", "2h")], [true, false]);
    assert.equal(await verdict(message(""), "--since", "2h"), "no-time");
    assert.equal(groupValue(held, grouping("time:1h")), "2027-01-02T03:00:00Z");
  });

  it("refuses what is ambiguous or empty", async () => {
    for (const [args, error] of [
      [["--since", "2027-01-02T03:04"], /no time zone/],
      [["--since", "2027-02-30T03:04Z"], /Write an age/],
      [["--since", "1h", "--until", "2h"], /--since is later/],
      [["--body", ""], /It is empty/],
      [["--field", "a..b"], /Write a path/],
    ] as const)
      await assert.rejects(parsed(...args), error);
    assert.throws(() => grouping("property:colour"), /The properties are contentType/);
  });

  it("goes by a topic pattern, an id, or a handle that outlasts a look", async () => {
    const held = message("", { b: "1", a: "2" });
    assert.deepEqual(
      [await verdict(held, "--key-pattern", "#.paid"), await verdict(held, "--key-pattern", "*")],
      [true, false],
    );
    const lookedAt = message("", { a: "2", b: "1", "x-delivery-count": 1 });
    assert.equal(await verdict(lookedAt, "--id", "other", "--id", factsOf(held).handle), true);
    assert.equal(await verdict(message("1", { b: "1", a: "2" }), "--id", factsOf(held).handle), false);
  });
});

describe("a message's facts", () => {
  const facts = (held) =>
    JSON.parse(JSON.stringify({ ...factsAsJson(factsOf(held)), handle: undefined, replays: undefined }));

  it("come from where each framework keeps them", () => {
    assert.deepEqual(facts(message("", { lang: "py", task: "bill", id: "7", origin: "gen1@web" })), {
      id: "7",
      type: "bill",
      application: "gen1@web",
    });
    assert.deepEqual(facts(message("", { __TypeId__: "shop.Order", id: "not Celery's" })), { type: "shop.Order" });
    const times = {
      "NServiceBus.TimeSent": "2027-01-02 03:04:05:678901 Z",
      "NServiceBus.TimeOfFailure": "2027-01-02 03:05:00:000001 Z",
    };
    assert.deepEqual(facts(message("", { ...times, "NServiceBus.OriginatingEndpoint": "Sales" }, { type: "Order" })), {
      type: "Order",
      application: "Sales",
      published: "2027-01-02T03:04:05Z",
      firstFailed: "2027-01-02T03:05:00Z",
      lastFailed: "2027-01-02T03:05:00Z",
    });
    const options = { traceback: "Traceback:\n  File\nValueError: no stock\n" };
    const task = message(
      JSON.stringify({
        queue_name: "default",
        actor_name: "bill",
        options,
        message_id: "8",
        message_timestamp: 1_800_000_000_123,
      }),
    );
    assert.deepEqual(facts(task), { id: "8", type: "bill", published: "2027-01-15T08:00:00Z" });
    assert.equal(errorInBody(task), "ValueError: no stock");
  });

  it("leave out a time that no clock gives", () => {
    assert.deepEqual(facts(message("", { timestamp_in_ms: 2 ** 52, "MT-Fault-Timestamp": "soon" })), {});
  });
});

describe("an edit of a header", () => {
  it("keeps its type, or is refused", () => {
    const held = message("", { tries: 1 });
    assert.deepEqual(
      edited(held, {
        setHeaders: [
          ["tries", "2"],
          ["new", "2"],
        ],
      }).headers,
      { tries: 2, new: "2" },
    );
    assert.throws(() => edited(held, { setHeaders: [["x-death", "1"]] }), /cannot be set/);
    for (const text of ["1.5", "", "many"])
      assert.throws(() => edited(held, { setHeaders: [["tries", text]] }), /is of type int64/);
    assert.throws(() => edited(held, { removeHeaders: ["tires"] }), /no header "tires"/);
  });

  it("keeps a decimal exact", () => {
    const price = { name: Buffer.from("price"), value: tagged("D", Buffer.from("0200000001", "hex")) };
    const held = new AmqpMessage("", Buffer.alloc(0), { headers: joinTable([price]) }, Buffer.alloc(0));
    const setTo = (text) => edited(held, { setHeaders: [["price", text]] }).headerFields[0].value;
    assert.deepEqual(setTo("19.90"), tagged("D", Buffer.from("02000007c6", "hex")));
    for (const text of ["-1", "4294967296", "cheap"]) assert.throws(() => setTo(text), /is of type decimal/);
  });
});
