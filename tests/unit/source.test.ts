import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readSource } from "../../cli/source";
import { MOST_OBJECTS, parseDefinitions } from "../../model/rabbitmq/parse-export";
import { exportDefinitions } from "../../model/rabbitmq/write-export";
import { scratchFolder } from "../support/broker";
import { cli } from "../support/process";
import { randomTopologies } from "../support/random-topology";
import { operatorPolicy, policy, queue, topology } from "../support/topologies";

function saved(content, name = "source") {
  const file = join(scratchFolder(), name);
  writeFileSync(file, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return file;
}

const STACK = `config:
  rabbitmq-topology:topologies:
    one:
      exchanges: { orders: { type: topic }, events: { type: topic, unroutable: { enabled: false } } }
      accept: [{ rule: unroutable-dropped, name: events, reason: Often has no subscriber. }]
    two:
      queues: { billing: { bindings: [{ exchange: orders, existing: true, key: paid }] } }
`;

describe("parseDefinitions", () => {
  it("reads what exportDefinitions writes", () => {
    for (const { definitions } of randomTopologies(20, 0)) {
      const typed = definitions.queues.map((one) => ({
        ...one,
        arguments: { "x-queue-type": "classic", ...one.arguments },
      }));
      const whole = topology({ ...definitions, queues: typed }, operatorPolicy("o", "^q", { expires: 1 }), {
        vhost: "v",
      });
      assert.deepEqual(parseDefinitions(exportDefinitions([whole])), [whole]);
    }
  });

  it("reads a 3.0 export, with policies as parameters and empty tables as lists", () => {
    const json = {
      rabbit_version: "3.0.4",
      queues: [{ name: "q", vhost: "/", durable: true, auto_delete: false, arguments: [] }],
      parameters: [
        { component: "policy", vhost: "/", key: "ha", value: { pattern: "^q", definition: { "ha-mode": "all" } } },
      ],
    };
    assert.deepEqual(parseDefinitions(json), [
      topology(queue("q"), policy("ha", "^q", { "ha-mode": "all" }), { version: "3.0.4" }),
    ]);
  });

  it("puts objects with no vhost in the export's own, or else in the one given", () => {
    const queues = [{ name: "q" }];
    assert.equal(parseDefinitions({ original_vhost_name: "own", queues }, "given")[0].vhost, "own");
    assert.equal(parseDefinitions({ queues }, "given")[0].vhost, "given");
  });

  it("gives a hand-written queue its vhost's default type", () => {
    const json = { vhosts: [{ name: "/", metadata: { default_queue_type: "quorum" } }], queues: [{ name: "q" }] };
    assert.equal(parseDefinitions(json)[0].queues[0].type, "quorum");
  });

  it("refuses too many objects", () => {
    assert.throws(() => parseDefinitions({ queues: Array(MOST_OBJECTS + 1) }), /the limit is 500,000 objects/);
  });
});

describe("readSource", () => {
  it("merges a stack's topologies in one vhost, so that one's reference is the other's exchange", async () => {
    const [{ definitions, plan }, ...rest] = await readSource(saved(STACK));
    assert.deepEqual([rest, definitions.references, plan.accept.length], [[], [], 1]);
    assert.ok(definitions.bindings.some(({ source, destination }) => source === "orders" && destination === "billing"));
  });

  it("reads an export that PowerShell saved", async () => {
    const text = `\uFEFF${JSON.stringify({ queues: [{ name: "é" }] }, null, 2).replaceAll("\n", "\r\n")}`;
    assert.deepEqual((await readSource(saved(Buffer.from(text, "utf16le"))))[0].definitions, topology(queue("é")));
  });

  for (const [content, message] of [
    ["", /is empty/],
    ['{"queues": [],\n"users": [{"password":\ns3cret}]}', /is not valid JSON, at line 3: look for/],
    ['{"password": "s3cret",\n}', /is not valid JSON, at line 2/],
    ["password: s3cret", /neither a stack file/],
    [{ queues: { password: "s3cret" }, users: [] }, /queues: This must be a list/],
    [{ exchanges: [{ name: "s3cret" }] }, /exchanges\[0\]\.type: This is missing/],
    [
      `{"queues": [{"name": "q", "arguments": {"a": ${"[".repeat(5000)}${"]".repeat(5000)}}}]}`,
      /nested more than 16 deep/,
    ],
  ]) {
    it(`refuses a file with ${message}, and quotes none of it`, () =>
      assert.rejects(
        readSource(saved(content)),
        (error: Error) => message.test(error.message) && !error.message.includes("s3cret"),
      ));
  }

  it("keeps the password of a malformed URL out of the message", async () => {
    for (const url of ["u:s3cret@localhost:1", "amqp://u:s3cret@localhost:1", "http://localhost:1/s3cret@localhost"]) {
      await assert.rejects(
        readSource(url),
        (error: Error) => /management URL/.test(error.message) && !error.message.includes("s3cret"),
      );
    }
  });

  it("keeps it out of the command line's own errors too", async () => {
    for (const args of [["check", " http://u:s3cret@localhost:1"], ["http://u:s3cret@localhost:1"]]) {
      assert.match((await cli(args)).output, /http:\/\/u:\*\*\*@localhost/);
    }
  });

  it("lists the vhosts when the one asked for is not there", () =>
    assert.rejects(readSource(saved(STACK), { vhost: "shop" }), {
      message: 'The source has no vhost "shop". It has "/".',
    }));
});

describe("the check and trace commands", () => {
  const queues = Array.from({ length: 50 }, (_, index) => ({
    name: `q${index}`,
    arguments: { "x-dead-letter-exchange": `gone${index}` },
  }));
  const flawed = { users: [{ name: "u", password_hash: "s3cret" }], queues };

  it("check passes a stack whose finding is accepted", async () => {
    const { status, stdout } = await cli(["check", saved(STACK), "--fail-on", "note"]);
    assert.deepEqual([status, stdout], [0, "No findings in 7 exchanges and 3 queues; 1 accepted.\n"]);
  });

  it("check prints a page, and everything as JSON", async () => {
    const [text, json] = await Promise.all([cli(["check", saved(flawed)]), cli(["check", saved(flawed), "--json"])]);
    assert.deepEqual([text.status, json.status], [1, 1]);
    assert.match(text.stdout, /47 more findings of dead-letter-missing/);
    assert.equal(JSON.parse(json.stdout).findings.filter(({ level }) => level === "error").length, 50);
    assert.doesNotMatch(text.output + json.output, /s3cret/);
  });

  it("trace exits 0 for a kept message, 1 for a lost one, and 2 for bad headers", async () => {
    const run = (...args) => cli(["trace", saved(STACK), "--key", "paid", "--json", "--exchange", ...args]);
    const [kept, lost, bad] = await Promise.all([run("orders"), run("events"), run("orders", "--headers", "a=1")]);
    assert.deepEqual([kept.status, lost.status, bad.status], [0, 1, 2]);
    assert.deepEqual(JSON.parse(kept.stdout).queues, ["billing"]);
    assert.match(bad.stderr, /--headers must be a JSON object/);
  });
});
