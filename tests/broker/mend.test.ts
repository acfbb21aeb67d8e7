import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { scratchFolder } from "../support/broker";
import { useTopologies } from "../support/consumer";
import { command, fill, report, SHOP } from "../support/operations";

const PARKED = "billing.parked";

describe("mend", () => {
  const deploy = useTopologies();

  it("edits a compressed body and typed headers of a message that has only a handle", async () => {
    const vhost = await deploy(SHOP);
    const options = { contentEncoding: "gzip", headers: { tenant: 7, stale: "x" } };
    await vhost.publish("billing.park", "order.paid", gzipSync('{"id":9007199254740993,"amount":-1}'), options);
    await fill(vhost, "billing.park", 2);
    const { handle } = (await report(vhost, ["peek", PARKED, "--field", "id=9007199254740993"])).messages[0].summary;
    await vhost.waitForDepth(PARKED, 3);

    const edits = ["--edit", "--set-header", "tenant=8", "--remove-header", "stale"];
    const save = ["--save", join(scratchFolder(), "original.jsonl")];
    const { moved, left } = await report(vhost, ["mend", PARKED, "--id", handle, ...edits, ...save], 0, {
      VISUAL: "sed -i.old s/-1/1/",
    });
    const { content, properties } = await vhost.take("billing");
    assert.deepEqual([moved, left, properties.headers.tenant, properties.headers.stale], [1, 2, 8, undefined]);
    assert.equal(String(gunzipSync(content)), '{\n  "id": 9007199254740993,\n  "amount": 1\n}\n');
  });

  it("keeps the original in the queue where it is in doubt, the edit is bad, or the copy is refused", async () => {
    const vhost = await deploy({ queues: { billing: { type: "classic", maxLength: 1 } } });
    const [bad, save] = ["bad.json", "original.jsonl"].map((name) => join(scratchFolder(), name));
    writeFileSync(bad, '{"a": 1,}');
    for (const id of ["a", "b"]) await vhost.publish("billing.park", "k", "{}", { messageId: id });
    await vhost.publish("", "billing");
    for (const [args, exit, said] of [
      [["--key", "k", "--set-header", "a=1"], 2, /2 messages match.* a handle, such as \w{16}, \w{16}/],
      [["--id", "a", "--new-body", bad], 2, /not valid JSON, at line 1/],
      [["--id", "a", "--set-header", "a=1"], 1, /it is full.*Did not move|Did not move.*it is full/s],
    ] as const) {
      const { status, output } = await command(vhost, ["mend", PARKED, ...args, "--save", save]);
      assert.equal(status, exit, output);
      assert.match(output, said);
      await vhost.waitForDepth(PARKED, 2);
    }

    const env = { VISUAL: "sed -i.old s/{}/[7]/", TMPDIR: scratchFolder() };
    const { stderr } = await command(vhost, ["mend", PARKED, "--id", "a", "--edit", "--save", save], env);
    assert.equal(readFileSync(/--new-body (\S+)/.exec(stderr)[1], "utf8"), "[7]\n");
  });
});
