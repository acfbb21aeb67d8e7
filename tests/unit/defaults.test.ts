import assert from "node:assert/strict";
import { planTopology } from "../../model/plan";
import { planStack } from "../../model/plan/stack";

const retry = { delays: ["5s", "1m"] };
const definitions = (args) => planTopology("shop", args).definitions;

describe("a topology's defaults", () => {
  const defaults = { retry, maxLength: 10, deliveryLimit: 9, arguments: { "x-quorum-initial-group-size": 3 } };
  const { maxLength, deliveryLimit } = defaults;
  const backoff = { first: "1s", attempts: 3 };
  const exchanges = { dlx: { type: "fanout" } };

  for (const [what, own, inherited] of [
    ["a queue with no settings", {}, defaults],
    ["a queue with nothing after its name", null, defaults],
    ["a queue with other delays", { retry: { delays: ["1s"] } }, defaults],
    ["a queue with backoff in place of delays", { retry: { backoff } }, defaults],
    [
      "a queue with its own dead-letter exchange",
      { deadLetter: { exchange: "dlx" } },
      { ...defaults, retry: undefined },
    ],
    ["a queue with no parking", { parking: { enabled: false } }, { ...defaults, retry: undefined }],
    [
      "a queue whose limit is an argument",
      { arguments: { ...defaults.arguments, "x-max-length": 5 } },
      { retry, deliveryLimit },
    ],
    ["a classic queue", { type: "classic" }, { maxLength }],
    ["a classic queue with parking by policy", { type: "classic", parking: { by: "policy" } }, { retry, maxLength }],
    ["a stream", { type: "stream" }, {}],
    ["an existing queue", { existing: true }, { retry, deliveryLimit }],
    ["a dead-letter queue", { role: "dead-letter" }, {}],
    ["a queue that declines them", { defaults: false }, {}],
  ]) {
    it(`give ${what} what it can take`, () => {
      assert.deepEqual(
        definitions({ exchanges, defaults, queues: { q: own } }),
        definitions({ exchanges, queues: { q: { ...inherited, ...own } } }),
      );
    });
  }

  it("merge key by key, and null removes one", () => {
    assert.deepEqual(
      definitions({
        defaults: { retry: { backoff }, ttl: "1h" },
        queues: { a: { retry: { backoff: { attempts: 2 } }, ttl: null }, b: { type: "stream", retry: null } },
      }),
      definitions({ queues: { a: { retry: { delays: ["1s"] } }, b: { type: "stream" } } }),
    );
  });

  it("give a stream no limit, at which it would drop messages", () => {
    assert.deepEqual(definitions({ defaults: { maxBytes: 9 }, queues: { q: { type: "stream" } } }).policies, []);
  });

  it("do not state the type of an existing queue", () => {
    const { references } = definitions({ defaults: { type: "classic" }, queues: { q: { existing: true } } });
    assert.deepEqual(references, [{ kind: "queue", name: "q" }]);
  });

  it("are overridden by a stack, as a queue is", () => {
    const { vhosts } = planStack(
      { topologies: { shop: { defaults: { retry: { backoff } } } } },
      { shop: { defaults: { retry }, queues: { q: {} } } },
    );
    assert.deepEqual(vhosts[0].definitions, definitions({ queues: { q: { retry: { backoff } } } }));
  });

  it("have their faults reported once, and do not hide a queue's own", () => {
    const queues = { a: {}, b: {} };
    assert.throws(() => definitions({ defaults: { ttl: "soon" }, queues }), {
      message: /^defaults.ttl: "soon" is not a duration[^\n]*$/,
    });
    assert.throws(() => definitions({ defaults: { retry: { backoff: { ...backoff, cap: "1ms" } } }, queues }), {
      message: /^defaults.retry.backoff.cap: [^\n]*$/,
    });
    assert.throws(
      () => definitions({ defaults: { retry }, queues: { s: { type: "stream", retry } } }),
      /queues.s.retry: .* a stream cannot/,
    );
  });
});
