import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Ajv from "ajv";
import { openStack } from "../../client/declared";
import { readStackFile } from "../../client/stack-file";
import { CHECKOUT } from "../../dev/system";
import { planStack } from "../../model/plan/stack";
import { scratchFolder } from "../support/broker";
import { cli } from "../support/process";

const queue = (q) => ({ shop: { exchanges: { failed: { type: "fanout" } }, queues: { q } } });
const exchange = (x) => ({ shop: { exchanges: { x: { type: "topic", ...x } } } });
const merged = (shared, topologies) =>
  Object.fromEntries(planStack({ topologies }, shared).topologies.map(({ name, args }) => [name, args]));

describe("a stack over the file that it extends", () => {
  let fitsSchema;
  before(
    () =>
      (fitsSchema = new Ajv({ strict: false, logger: false }).compile(
        JSON.parse(readFileSync(join(CHECKOUT, "stack.schema.json"), "utf8")),
      )),
  );

  const retry = { delays: ["1s"] };
  const backoff = { first: "1s", attempts: 3 };
  const deadLetter = { exchange: "failed" };
  const parkedAs = { parking: { queue: { name: "kept" } } };
  const cases = [
    ["removes retry", queue, { retry, ttl: "1h" }, { retry: null }, { ttl: "1h" }],
    ["removes a single value", queue, { ttl: "1h", maxLength: 5 }, { ttl: null }, { maxLength: 5 }],
    ["removes an argument", queue, { arguments: { a: 1, b: 2 } }, { arguments: { a: null } }, { arguments: { b: 2 } }],
    ["removes a chain", exchange, { redelivery: { limit: 2 } }, { redelivery: null }, {}],
    ["keeps an empty queue's settings", queue, { retry }, null, { retry }],
    [
      "changes part of a backoff",
      queue,
      { retry: { backoff } },
      { retry: { backoff: { cap: "2s" } } },
      { retry: { backoff: { ...backoff, cap: "2s" } } },
    ],
    ["swaps delays for backoff", queue, { retry }, { retry: { backoff } }],
    ["swaps backoff for delays", queue, { retry: { backoff } }, { retry }],
    ["swaps retry for deadLetter", queue, { retry, ...parkedAs }, { deadLetter }],
    ["swaps deadLetter for retry", queue, { deadLetter }, { retry }],
    ["swaps a parked queue for an exchange", queue, parkedAs, { parking: { exchange: "failed" } }],
    ["swaps a parking exchange for a queue", queue, { parking: { exchange: "theirs", existing: true } }, parkedAs],
    ["turns parking off", queue, parkedAs, { parking: { enabled: false } }],
    ["swaps wait queues for the plugin", exchange, { redelivery: retry }, { redelivery: { plugin: true } }],
    [
      "swaps the plugin for wait queues",
      exchange,
      { redelivery: { plugin: true, existing: true } },
      { redelivery: retry },
    ],
    [
      "turns the alternate exchange off",
      exchange,
      { unroutable: { exchange: "a" } },
      { unroutable: { enabled: false } },
    ],
    [
      "swaps a policy for an argument",
      exchange,
      { unroutable: { policy: { priority: 3 } } },
      { unroutable: { by: "argument" } },
    ],
    [
      "swaps its own alternate for another's",
      exchange,
      { unroutable: { queues: [{}] } },
      { unroutable: { exchange: "a", existing: true } },
    ],
  ];
  for (const [name, place, shared, own, expected = own] of cases) {
    it(name, () => {
      assert.deepEqual(merged(place(shared), place(own)), place(expected));
      assert.ok(fitsSchema({ config: { "rabbitmq-topology:topologies": place(own) } }));
    });
  }

  const shared = { shop: { queues: { billing: { retry }, audit: null } }, mail: { queues: { outbox: {} } } };

  it("removes a queue or a topology with false", () => {
    const own = { shop: { queues: { audit: false } }, mail: false };
    assert.deepEqual(merged(shared, own), { shop: { queues: { billing: { retry } } } });
    assert.ok(fitsSchema({ config: { "rabbitmq-topology:topologies": own } }));
  });

  it("loses nothing to a name or a section with nothing after it", () => {
    for (const empty of [null, ""]) {
      for (const own of [
        empty,
        { shop: empty },
        { shop: { queues: empty } },
        { shop: { queues: { billing: empty, audit: empty } } },
      ]) {
        assert.deepEqual(merged(shared, own), shared);
      }
    }
  });

  it("refuses to remove a name that is not there, or to take both sides of a choice", () => {
    assert.throws(() => merged(shared, { shop: { queues: { biling: false } } }), /biling: .* Did you mean "billing"/);
    assert.throws(() => merged(queue({ retry }), queue({ retry: { ...retry, backoff } })), /Give either delays/);
  });
});

describe("a stack in its project", () => {
  function project(settings, files) {
    const folder = scratchFolder();
    for (const [name, content] of Object.entries({ "Pulumi.yaml": { name: "shop", ...settings }, ...files })) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), JSON.stringify(content));
    }
    return folder;
  }
  const names = (folder, file = "Pulumi.dev.yaml") =>
    readStackFile(join(folder, file)).topologies.map(({ name }) => name);

  it("leaves the project's own broker and topologies keys alone", async () => {
    const config = { broker: "kafka", topologies: ["ring"], "rabbitmq:endpoint": "http://broker.invalid" };
    const folder = project(
      {},
      { "Pulumi.dev.yaml": { config: { ...config, "rabbitmq-topology:topologies": { ours: {} } } } },
    );
    assert.deepEqual(names(folder), ["ours"]);
    assert.deepEqual((await openStack("dev", {}, folder)).access(), { endpoint: "http://broker.invalid" });
  });

  it("is of the project that it was looked up in, though its file lies in another", async () => {
    const files = {
      "app/Pulumi.yaml": { name: "app", stackConfigDir: "../stacks" },
      "stacks/Pulumi.dev.yaml": { config: {} },
    };
    assert.equal((await openStack("dev", {}, join(project({}, files), "app"))).name.project, "app");
  });

  it("takes a key with no namespace as ours in a project of our name", () => {
    const files = { "Pulumi.dev.yaml": { config: { topologies: { bare: {} } } } };
    assert.deepEqual(names(project({ name: "rabbitmq-topology" }, files)), ["bare"]);
    assert.throws(() => names(project({}, files)), /Set rabbitmq-topology:topologies/);
  });

  it("takes what Pulumi.yaml sets for every stack, unless the stack sets it", async () => {
    const config = { "rabbitmq-topology:topologies": { value: { common: {} } }, "rabbitmq:username": "everyone" };
    const folder = project({ config }, { "Pulumi.dev.yaml": { config: { "rabbitmq:username": "own" } } });
    assert.deepEqual(names(folder), ["common"]);
    assert.deepEqual((await openStack("dev", {}, folder)).access(), { username: "own" });
  });

  it("looks for a file beside the program, then beside Pulumi.yaml", () => {
    const files = {
      "stacks/Pulumi.dev.yaml": { config: { "rabbitmq-topology:extends": "all.yaml" } },
      "all.yaml": { root: {} },
    };
    const found = (more) => names(project({ main: "src/index.ts" }, { ...files, ...more }), "stacks/Pulumi.dev.yaml");
    assert.deepEqual([found({}), found({ "src/all.yaml": { program: {} } })], [["root"], ["program"]]);
  });

  for (const args of [["check"], ["trace", "--exchange", "", "--key", "q"], ["diagram"], ["alerts"], ["definitions"]]) {
    it(`is the same to ${args[0]} by its name as by its file`, async () => {
      const config = { "rabbitmq-topology:topologies": queue({}) };
      const cwd = join(
        project({ stackConfigDir: "stacks" }, { "stacks/Pulumi.prod.yaml": { config }, "src/x": {} }),
        "src",
      );
      const [byName, byFile] = await Promise.all(
        [["--stack", "acme/shop/prod"], ["../stacks/Pulumi.prod.yaml"]].map((source) =>
          cli([...args, ...source], { cwd }),
        ),
      );
      assert.deepEqual([byName.status, byName.stdout], [0, byFile.stdout]);
    });
  }
});
