// What a run does with what its stack has deployed. The engine tests show the same on Pulumi and a broker.

import assert from "node:assert/strict";
import { ON_RETAINED } from "../../model/change/summary";
import { formatFinding } from "../../model/check";
import { trace } from "../../model/rabbitmq/routing/trace";
import { billing, CHANGE_CASES, orders, shop } from "../fixtures/change-cases";
import { SimulatedStack } from "../support/simulated-stack";

const theirBilling = { ...billing, bindings: [{ exchange: "orders", key: "paid", existing: true }] };
const biller = { password: "p", consumesFrom: ["billing"] };
const accepting = (rule, name) => ({ accept: [{ rule, name, reason: "On purpose." }] });

function deployed(topologies, broker = undefined, name = undefined) {
  const stack = new SimulatedStack(broker, name);
  assert.deepEqual(stack.up(topologies).errors, []);
  return stack;
}

/** What the run changes on the broker, apart from its records. */
function changes(stack, topologies) {
  const run = stack.preview(topologies);
  assert.deepEqual(run.errors, []);
  const titles = run.steps().flatMap(({ title }) => title ?? []);
  stack.up(topologies);
  return titles;
}

const routed = ({ broker }, key, follow = undefined) =>
  trace(broker.definitions, { exchange: "orders", key }, { follow }).endsIn;
const retired = ({ broker }) =>
  broker.definitions.records.filter(({ says }) => says === "retired").map(({ objects }) => objects);

describe("a run", () => {
  it("says nothing and does nothing where nothing changed", () => {
    const topologies = { shop: shop({ applications: { biller } }) };
    const stack = deployed(topologies);
    assert.deepEqual([stack.preview(topologies).lines(), changes(stack, topologies)], [[], []]);
  });

  for (const { rule, name, before, after, byStack } of CHANGE_CASES) {
    it(`is refused by ${rule}, which passes the same declaration on an empty broker`, () => {
      const stack = deployed({ shop: before });
      const next = byStack ? new SimulatedStack(stack.broker, byStack) : stack;
      assert.deepEqual(next.preview({ shop: after }).errors, [`${rule} ${name}`]);
      deployed({ shop: after });
    });
  }

  it("restores what the broker has lost, and says so", () => {
    const stack = deployed({ shop: shop() });
    stack.broker.delete("exchange billing.retry").delete("policy orders.unroutable");
    assert.match(
      stack.preview({ shop: shop() }).lines()[0],
      /^the broker lacks the policy .* and 1 other object, which up restores/,
    );
    changes(stack, { shop: shop() });
    assert.deepEqual(
      [routed(stack, "paid", "rejection"), routed(stack, "typo")],
      [["billing.parked"], ["shop.unroutable"]],
    );
  });

  it("makes no run for the keys that a managed service adds to a policy, and removes any other", () => {
    const stack = deployed({ shop: shop() });
    const adding = (keys) => {
      const { object } = stack.broker.get("policy billing.limits");
      stack.broker.put({ kind: "policy", object: { ...object, definition: { "message-ttl": 3_600_000, ...keys } } });
      return stack
        .preview({ shop: shop() })
        .steps()
        .map(({ why }) => why);
    };
    assert.deepEqual([adding({ "ha-mode": "all" }), adding({ "max-length": 5 })], [["tidied"], ["declared"]]);
  });

  it("moves a queue to another topology and back with no change", () => {
    const stack = deployed({ shop: shop() });
    const apart = { shop: shop({ queues: {} }), team: { queues: { billing: theirBilling } } };
    assert.deepEqual([changes(stack, apart), changes(stack, { shop: shop() })], [[], []]);
  });

  it("renames a topology, and retires the fanout that had its name", () => {
    const stack = deployed({ shop: shop({ applications: { biller } }) });
    const titles = changes(stack, { store: shop({ applications: { biller } }) });
    assert.deepEqual(
      titles.filter((title) => title.startsWith("delete")),
      [],
    );
    assert.deepEqual([routed(stack, "paid"), routed(stack, "other")], [["billing"], ["store.unroutable"]]);
    assert.ok(retired(stack)[0].includes("queue shop.unroutable"));
    changes(stack, { shop: shop() });
    assert.deepEqual(
      retired(stack).map((objects) => objects.includes("queue store.unroutable")),
      [true],
    );
  });

  it("hands a queue over with its retries and limits, and takes it back", () => {
    const stack = deployed({ shop: shop() });
    const handed = { shop: shop({ queues: { billing: { existing: true, bindings: billing.bindings } } }) };
    assert.deepEqual(stack.preview(handed).lines(), [
      'queue "billing" is handed over, since it is now only referred to: it stays as it is, with all that serves it',
      ON_RETAINED,
    ]);
    assert.deepEqual([changes(stack, handed), changes(stack, handed), retired(stack)], [[], [], []]);
    changes(stack, { shop: shop({ queues: { billing: { ...billing, retry: { delays: ["2s", "3s"] } } } }) });
    assert.deepEqual(routed(stack, "paid", "rejection"), ["billing.parked"]);
  });

  const withBilling = (more) => shop({ queues: { billing: { ...billing, ...more } } });
  for (const [expected, title, edited] of [
    ["removal-protected billing", "removing a queue", shop({ queues: {} })],
    ["removal-protected billing", "renaming a queue", shop({ queues: { invoices: billing } })],
    [
      "removal-protected billing.parked",
      "renaming a parked queue",
      withBilling({ parking: { queue: { name: "dead" } } }),
    ],
    ["removal-protected orders", "removing an exchange", { queues: { billing: { retry: billing.retry, ttl: "1h" } } }],
    [
      "fallback-removed orders",
      "turning off the alternate exchange",
      shop({ exchanges: { orders: { ...orders, unroutable: { enabled: false } } } }),
    ],
  ]) {
    it(`refuses ${title}, until that is accepted or unprotected, and deletes no queue`, () => {
      const [rule, name] = expected.split(" ");
      const [stack, unprotected] = [deployed({ shop: shop() }), deployed({ shop: shop({ protect: false }) })];
      assert.deepEqual(stack.preview({ shop: edited }).errors, [expected]);
      assert.deepEqual(stack.preview({ shop: { ...edited, protect: false } }).errors, [expected]);
      for (const titles of [
        changes(stack, { shop: { ...edited, ...accepting(rule, name) } }),
        changes(unprotected, { shop: edited }),
      ]) {
        assert.ok(titles.some((step) => step.startsWith("delete")));
        assert.deepEqual(
          titles.filter((step) => /^delete (queue|exchange)/.test(step)),
          [],
        );
      }
      assert.deepEqual(changes(stack, { shop: edited }), []);
    });
  }

  it("unbinds a removed queue, and leaves it able to retry and park", () => {
    const stack = deployed({ shop: shop({ protect: false }) });
    assert.deepEqual(changes(stack, { shop: shop({ queues: {} }) }), [
      'delete binding ["orders","queue","billing","paid",{}]',
    ]);
    const { endsIn } = trace(stack.broker.definitions, { exchange: "", key: "billing" }, { follow: "rejection" });
    assert.deepEqual([routed(stack, "paid"), endsIn], [["shop.unroutable"], ["billing.parked"]]);
    assert.ok(
      ["queue billing", "queue billing.parked", "policy billing.limits"].every((one) =>
        retired(stack)[0].includes(one),
      ),
    );
    changes(stack, { shop: shop() });
    assert.deepEqual([routed(stack, "paid"), retired(stack)], [["billing"], []]);
  });

  it("refuses a queue's permanent setting whatever is accepted, and names migrate", () => {
    const edited = { ...withBilling({ deliveryLimit: 9 }), ...accepting("settings-permanent", "billing") };
    const { findings, transition } = deployed({ shop: shop() }).preview({ shop: edited });
    assert.equal(findings.length, 1);
    transition.facts.depths.set("billing", 1200);
    assert.equal(
      formatFinding(transition.review()[0]),
      `error  settings-permanent  queue "billing"
  RabbitMQ cannot change a queue in place, and today x-delivery-limit is 50, not 9. "billing" holds 1,200 messages.
  Undo the edit, or first move it with its messages: rabbitmq-topology migrate billing --stack <stack>`,
    );
    const unprotected = deployed({ shop: shop({ protect: false }) });
    assert.deepEqual(unprotected.preview({ shop: edited }).errors, ["settings-permanent billing"]);
  });

  it("renames a queue and back, and keeps what is sent under either name at every step", () => {
    const named = (name, replaces) => ({ shop: shop({ queues: { [name]: { ...billing, replaces } } }) });
    const stack = deployed(named("billing", undefined));
    for (const [name, old] of [
      ["invoicing", "billing"],
      ["billing", "invoicing"],
    ]) {
      const steps = stack.preview(named(name, old)).steps();
      for (const done of steps.keys()) {
        const { definitions } = stack.broker.after(steps.slice(0, done));
        for (const message of [
          { exchange: "orders", key: "paid" },
          { exchange: "", key: old },
        ])
          assert.equal(trace(definitions, message, { follow: "expiry" }).outcome, "kept", steps[done - 1]?.title);
      }
      changes(stack, named(name, old));
      const { queues } = trace(stack.broker.definitions, { exchange: "orders", key: "paid" });
      assert.deepEqual(
        [queues, stack.broker.keys().filter((one) => one.endsWith(".forward"))],
        [[name], [`policy ${old}.forward`]],
      );
    }
  });

  it("refuses a new returnPrefix alone, and takes it with a new waitPrefix", () => {
    const stack = deployed({ shop: shop() });
    assert.deepEqual(stack.preview({ shop: withBilling({ names: { returnPrefix: "back" } }) }).errors, [
      "settings-permanent billing.wait.1.1s",
    ]);
    changes(stack, { shop: withBilling({ names: { returnPrefix: "back", waitPrefix: "later" } }) });
    assert.deepEqual(routed(stack, "paid", "rejection"), ["billing.parked"]);
  });

  it("does not blame a policy that is going", () => {
    const policies = { short: { pattern: "^billing\\.parked$", definition: { "message-ttl": 1000 } } };
    const stack = deployed({ shop: shop({ policies, ...accepting("ttl-drops", "short") }) });
    assert.deepEqual(changes(stack, { shop: shop() }), ["delete policy short"]);
    assert.deepEqual(changes(stack, { shop: withBilling({ policy: { name: "mine" } }) }), [
      "put policy mine",
      "delete policy billing.limits",
    ]);
  });

  it("lets an unroutable queue gain a TTL, and a chain become uncounted, with protection on", () => {
    const chain = (redelivery, more) => ({ shop: shop({ exchanges: { orders: { ...orders, redelivery } }, ...more }) });
    const stack = deployed(chain({}));
    changes(stack, chain({ uncounted: true }, { unroutable: { queues: [{ ttl: "7d" }] } }));
    assert.equal(retired(stack).length, 2);
    changes(stack, chain({}));
    assert.deepEqual(retired(stack), []);
  });

  it("takes its own objects over after the state is lost, and first removes the routes of other delays", () => {
    const { broker } = deployed({ shop: withBilling({ retry: { delays: ["1s", "2s", "3s"] } }) });
    const stack = new SimulatedStack(broker);
    const titles = changes(stack, { shop: withBilling({ retry: { delays: ["4s", "5s", "6s"] } }) });
    assert.equal(titles.filter((title) => title.startsWith("delete")).length, 3);
    const { hops } = trace(broker.definitions, { exchange: "orders", key: "paid" }, { follow: "rejection" });
    assert.equal(hops.filter(({ end }) => end === "queued").length, 1);
  });

  it("refuses two prefix policies that swap", () => {
    const swapped = (a, b) => ({
      one: { unroutable: { prefix: a }, exchanges: { [`${a}x`]: orders } },
      two: { unroutable: { prefix: b }, exchanges: { [`${b}x`]: orders } },
    });
    assert.match(deployed(swapped("a.", "b.")).preview(swapped("b.", "a.")).errors.join(), /^order-unsafe [ab]\.x$/);
  });
});

describe("several stacks in one vhost", () => {
  const beside = ({ broker }) => new SimulatedStack(broker, "org/project/b");

  it("refuses what another stack owns, by name, whatever is accepted", () => {
    const b = beside(deployed({ shop: shop() }));
    const run = b.preview({ team: { queues: { billing: theirBilling }, ...accepting("owned-elsewhere", "billing") } });
    assert.deepEqual(run.errors, ["owned-elsewhere billing"]);
    assert.match(run.findings[0].message, /belongs to the stack org\/project\/a,/);
    assert.deepEqual(b.preview({ team: { exchanges: { orders: { existing: true } } } }).errors, [
      "owned-elsewhere orders.unroutable",
    ]);
  });

  it("does not take the policy of a stack that has no records yet", () => {
    const a = deployed({ shop: shop() });
    a.broker.definitions.records = [];
    assert.deepEqual(beside(a).preview({ team: { exchanges: { orders: { existing: true } } } }).errors, [
      "name-taken orders.unroutable",
    ]);
    assert.deepEqual(a.preview({ shop: shop() }).errors, []);
  });

  it("moves a queue in, then out, and back again, and deletes nothing", () => {
    const a = deployed({ shop: shop() });
    const b = beside(a);
    changes(b, { team: { queues: { billing: { ...theirBilling, takeOver: true } } } });
    const { errors, findings } = a.preview({ shop: shop() });
    assert.deepEqual(errors, ["owned-elsewhere billing"]);
    assert.match(findings[0].fix, /has taken it over/);
    assert.deepEqual(changes(b, { team: { queues: { billing: theirBilling } } }), []);
    assert.deepEqual([changes(a, { shop: shop({ queues: {} }) }), retired(a)], [[], []]);
    changes(a, { shop: shop({ takeOver: true }) });
    assert.deepEqual(changes(b, { team: {} }), []);
    assert.deepEqual(routed(a, "paid", "rejection"), ["billing.parked"]);
  });

  it("gives one on-call user every team's rights, and takes back only a team's own", () => {
    const a = deployed({ shop: shop({ applications: { oncall: { password: "p", operator: true } } }) });
    const reads = () =>
      ["billing.parked", "mail.parked"].filter((queue) =>
        new RegExp(a.broker.get("permissions oncall").object.read).test(queue),
      );
    const b = beside(a);
    const team = { queues: { mail: {} }, applications: { oncall: { existing: true, operator: true } } };
    assert.equal(
      b
        .preview({ team })
        .lines()
        .find((line) => line.includes("oncall")),
      'operator "oncall" gets the permissions to match',
    );
    changes(b, { team });
    const unchanged = { shop: shop({ applications: { oncall: { password: "p", operator: true } } }) };
    assert.deepEqual(a.preview(unchanged).lines(), []);
    changes(a, unchanged);
    assert.deepEqual(reads(), ["billing.parked", "mail.parked"]);
    changes(b, { team: { queues: { mail: {} } } });
    assert.deepEqual(reads(), ["billing.parked"]);
  });

  it("lets a first deployment wait for another team's exchange, but not a later one, nor for a slip", () => {
    const bound = (exchange) => ({ shop: shop({ queues: { q: { bindings: [{ exchange, existing: true }] } } }) });
    const { findings } = new SimulatedStack().preview(bound("payments"));
    assert.deepEqual(
      findings.map(({ level, rule }) => `${level} ${rule}`),
      ["warning existing-missing"],
    );
    const a = deployed({ shop: shop({ queues: {} }) });
    assert.deepEqual(a.preview(bound("payments")).errors, ["existing-missing payments"]);
    const slip = { team: { exchanges: { mail: orders }, queues: bound("ordres").shop.queues } };
    assert.deepEqual(beside(a).preview(slip).errors, ["existing-missing ordres"]);
  });
});
