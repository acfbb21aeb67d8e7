// What `up` retires, and the stale routes that a lost state leaves, on a broker that reports its statistics often.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { findBroker, findDeployed } from "../../client/broker-target";
import { deleteBinding } from "../../client/changes";
import { readDefinitions } from "../../client/read";
import { readCounts } from "../../client/statistics";
import { check } from "../../model/check";
import { planTopology } from "../../model/plan";
import { parseDefinitions } from "../../model/rabbitmq/parse-export";
import { peek } from "../../operations/peek";
import { prune, type PruneOptions } from "../../operations/prune";
import { replay } from "../../operations/replay";
import { status } from "../../operations/status";
import { Vhost, waitFor } from "../support/broker";
import { consume, depths, useTopologies } from "../support/consumer";
import {
  command,
  completed,
  drain,
  fill,
  numbers,
  rejectNext,
  samplingBroker,
  stackFile,
  targetOf,
} from "../support/operations";
import { edit, retiredRecords } from "../support/retired";
import { bind } from "../support/topologies";

const ORDERS = { exchanges: { orders: { type: "topic" } } };
const bindings = [{ exchange: "orders", key: "order.paid" }];
const billing = (settings = {}) => ({ ...ORDERS, queues: { billing: { bindings, ...settings } } });
const BILLING = billing({ retry: { delays: ["50ms"] }, maxLength: 10_000 });

describe("retired objects", () => {
  let broker;
  before(async () => (broker = await samplingBroker()));
  after(() => broker?.remove());

  const deployIn = useTopologies();
  async function deploy(declaration, next = declaration): Promise<Vhost> {
    const vhost = await deployIn({}, broker);
    await edit(vhost, declaration, next);
    return vhost;
  }

  const stackOf = (vhost, shop) =>
    stackFile({ "rabbitmq-topology:topologies": { shop: { ...shop, vhost: vhost.name } } });
  const withStack = (vhost, shop, choice = {}) =>
    findBroker({ stack: stackOf(vhost, shop), endpoint: broker.endpoint.replace("//", "//guest:guest@"), ...choice });
  const pruned = (target, options: PruneOptions = {}) => prune(target, { idle: 1000, ...options });
  const keptIn = ({ retired }) => [
    ...new Set(retired.flatMap(({ unit, name, keep }) => (keep ? `${unit?.name ?? name}: ${keep.code}` : []))),
  ];
  const objectsOf = async (vhost) =>
    (await Promise.all(["queues", "exchanges", "policies"].map((kind) => vhost.names(kind))))
      .flat()
      .filter((name) => !name.startsWith("rabbitmq-topology:"));
  const counted = (vhost, queue: string, ready: number) =>
    waitFor("the statistics", async () => (await readCounts(broker.management, vhost.name)).get(queue).ready === ready);
  const problemsOf = async (target) => (await status(target)).problems.map(({ kind, name }) => `${kind} ${name}`);

  async function user(vhost, tags: string, rights) {
    const access = { username: `user-${vhost.name}`, password: "secret" };
    await broker.management.send("PUT", ["users", access.username], {}, { password: access.password, tags });
    await vhost.api("PUT", "permissions", [access.username], { configure: ".*", write: ".*", read: ".*", ...rights });
    return targetOf(vhost, access);
  }

  describe("prune", () => {
    it("loses nothing while a retired queue drains under traffic, and then deletes all of it", async () => {
      const vhost = await deploy(BILLING);
      let sent = 0;
      const traffic = new AbortController();
      const publishing = (async () => {
        for (; !traffic.signal.aborted; sent++) await vhost.publish("orders", "order.paid", String(sent));
      })();
      try {
        await waitFor("a backlog", async () => sent >= 100);
        await edit(vhost, BILLING, ORDERS);
        assert.deepEqual(keptIn(await pruned(targetOf(vhost))), ["billing: has-messages"]);
      } finally {
        traffic.abort();
        await publishing;
      }

      // Retry and parking go on working, and what is parked keeps the whole unit.
      const backlog = await vhost.depth("billing");
      await rejectNext(vhost, "billing", 2 * backlog);
      await vhost.waitForDepth("billing.parked", backlog);
      const before = await objectsOf(vhost);
      assert.deepEqual(keptIn(await pruned(targetOf(vhost))), ["billing: has-messages"]);
      assert.deepEqual(await objectsOf(vhost), before);
      await completed(replay(targetOf(vhost), "billing.parked"));
      const received = await drain(vhost, "billing");
      // Counters that arrive late would look like a client that is still at work.
      const published = async () => (await vhost.api("GET", "exchanges", ["billing.replay"])).message_stats?.publish_in;
      await waitFor("the replay to be counted", async () => (await published()) >= backlog);
      await waitFor("a quiet look", async () => keptIn(await pruned(targetOf(vhost), { dryRun: true })).length === 0);

      const { stdout, status: exitStatus } = await command(vhost, ["prune", "--yes", "--idle", "1s"]);
      assert.equal(exitStatus, 0);
      assert.match(
        stdout,
        /^delete {2}policy "billing.limits".*\ndelete {2}the record of queue "billing".*\nDeleted 10 objects/m,
      );
      assert.deepEqual(
        await objectsOf(vhost),
        before.filter((name) => !name.startsWith("billing")),
      );
      assert.deepEqual(await retiredRecords(vhost), []);
      received.push(...(await drain(vhost, "shop.unroutable")));
      assert.deepEqual(
        received.sort((a, b) => a - b),
        numbers(sent),
      );
    });

    it("deletes units that need each other, and a later run finishes what a stopped one began", async () => {
      const vhost = await deploy(
        {
          exchanges: { orders: { type: "topic", redelivery: {} } },
          queues: { ...BILLING.queues, classic: { type: "classic" } },
        },
        {},
      );
      await vhost.load(bind("orders", "billing", "order.paid"));
      for (const most of [1, 8, 6]) {
        const stop = new AbortController();
        let count = 0;
        const onProgress = ({ step }) => step === "deleted" && ++count === most && stop.abort();
        const { stopped, deleted } = await pruned(targetOf(vhost), { idle: 0, signal: stop.signal, onProgress });
        assert.deepEqual([stopped, deleted.length], [{ code: "aborted" }, most]);
        assert.equal((await retiredRecords(vhost)).length, 5);
      }
      assert.deepEqual(keptIn(await pruned(targetOf(vhost), { idle: 0 })), []);
      assert.deepEqual([await objectsOf(vhost), await retiredRecords(vhost)], [[], []]);
    });

    it("keeps what clients still use, although it is empty at every look", async () => {
      const alone = { parking: { enabled: false } };
      const queues = {
        forwards: { ttl: "1ms", deadLetter: { exchange: "amq.fanout", existing: true } },
        polled: alone,
        consumed: { ...alone, type: "classic" },
        unacknowledged: { ...alone, type: "classic" },
        log: { type: "stream" },
      };
      const noAlternate = { type: "fanout", unroutable: { enabled: false } };
      const vhost = await deploy({ exchanges: { busy: noAlternate, shared: noAlternate }, queues }, {});
      await vhost.load({
        queues: [{ name: "theirs" }],
        bindings: ["amq.fanout", "shared"].flatMap((source) => bind(source, "theirs").bindings),
      });
      await consume(vhost, "consumed", () => undefined);
      const channel = await vhost.channel();
      await vhost.publish("", "unacknowledged");
      await channel.get("unacknowledged");

      const traffic = new AbortController();
      let sent = 0;
      const using = (async () => {
        for (; !traffic.signal.aborted; sent++)
          await Promise.all([vhost.publish("", "forwards"), vhost.publish("busy", ""), channel.get("polled")]);
      })();
      const result = await pruned(targetOf(vhost)).finally(() => traffic.abort());
      await using;
      const [busy, consumed, forwards, ...others] = keptIn(result);
      assert.deepEqual(
        [busy, consumed, ...others],
        [
          "busy: in-use",
          "consumed: has-consumers",
          "log: stream",
          "polled: in-use",
          "shared: still-bound",
          "unacknowledged: has-messages",
        ],
      );
      // A sample may catch one on its way through.
      assert.match(forwards, /^forwards: (in-use|has-messages|has-dead-letters)$/);
      assert.deepEqual(result.deleted, []);
      await vhost.waitForDepth("theirs", sent);
    });

    for (const type of ["quorum", "classic"]) {
      it(`keeps a ${type} queue that gets a message after its last statistics`, async () => {
        const vhost = await deploy({ queues: { late: { type, parking: { enabled: false } } } }, {});
        const target = targetOf(vhost);
        // The AMQP address is the last thing that is asked for before the deletions.
        const send = target.management.send.bind(target.management);
        target.management.send = async (method, path, query, body) => {
          if (path[0] === "overview" && !query.disable_stats) await vhost.publish("", "late");
          return send(method, path, query, body);
        };
        const result = await pruned(target, { idle: 0 });
        assert.deepEqual([keptIn(result), result.deleted], [["late: has-messages"], []]);
        assert.deepEqual(await depths(vhost), { late: 1 });
      });
    }

    it("deletes nothing of a unit unless the user may delete all of it", async () => {
      const vhost = await deploy(BILLING, ORDERS);
      const before = await vhost.snapshot();
      for (const [tags, rights, code, about] of [
        ["monitoring", { configure: "^billing\\.(wait|return)" }, "no-rights", "billing"],
        ["monitoring,policymaker", { configure: "^billing($|\\.[^f])" }, "no-rights", "billing.first"],
        ["monitoring", {}, "no-rights", "billing.limits"],
        ["monitoring,policymaker", { read: "^billing" }, "no-record-rights", undefined],
      ] as const) {
        const { retired } = await pruned(await user(vhost, tags, rights));
        assert.deepEqual([retired[0].keep.code, retired[0].keep.object?.name], [code, about]);
      }
      assert.deepEqual(await vhost.snapshot(), before);
      assert.equal((await pruned(await user(vhost, "monitoring,policymaker", {}), { idle: 0 })).deleted.length, 10);
    });

    it("spares a queue that is declared again while it asks", async () => {
      const vhost = await deploy({ queues: { billing: {} } }, {});
      const before = await objectsOf(vhost);
      const confirm = () => edit(vhost, { queues: { billing: {} } }).then(() => true);
      assert.deepEqual((await pruned(targetOf(vhost), { idle: 0, confirm })).deleted, []);
      assert.deepEqual(await objectsOf(vhost), before);
    });

    it("spares the wait queues and return exchanges that an up takes back between two deletions", async () => {
      const [long, short] = [["1h", "2h", "3h"], ["4h"]].map((delays) => billing({ retry: { delays } }));
      const vhost = await deploy(short);
      // As after a change of delays: the old wait queues and return exchanges are there, and nothing leads to them.
      const { queues, exchanges, bindings } = planTopology("shop", long).definitions;
      await vhost.load({ queues, exchanges, bindings: bindings.filter(({ source }) => source.includes(".return.")) });
      const before = await objectsOf(vhost);

      const target = targetOf(vhost);
      const send = target.management.send.bind(target.management);
      let up;
      target.management.send = async (method, ...rest) => {
        const reply = await send(method, ...rest);
        if (method === "DELETE")
          await (up ??= vhost.load({ bindings: bindings.filter(({ destination }) => destination !== rest[0][2]) }));
        return reply;
      };
      const result = await pruned(target, { idle: 0 });
      assert.deepEqual(
        result.deleted.map(({ name }) => name),
        ["billing.wait.1.1h"],
      );
      assert.deepEqual(
        await objectsOf(vhost),
        before.filter((name) => name !== "billing.wait.1.1h"),
      );
      assert.deepEqual(
        keptIn(result).sort(),
        ["return.2", "return.3", "wait.2.2h", "wait.3.3h"].map((name) => `billing.${name}: changed`),
      );
    });
  });

  describe("stale routes", () => {
    it("are named by check, and once prune --stack has removed them 100 failures park 100", async () => {
      const [old, now] = [
        ["20ms", "30ms", "40ms"],
        ["50ms", "60ms"],
      ].map((delays) => billing({ retry: { delays } }));
      const vhost = await (await deployIn(old, broker)).load(planTopology("shop", now).definitions);
      await vhost.load({
        queues: [{ name: "tap" }],
        ...bind("billing.first", "tap", "", { "x-match": "all", tapped: 1 }),
      });
      await consume(vhost, "billing", (channel, message) => channel.reject(message, false));
      await fill(vhost, "orders", 100);
      await vhost.waitForDepth("billing.parked", 800);
      await vhost.api("DELETE", "queues", ["billing.parked", "contents"]);

      const errors = (definitions) =>
        check(definitions)
          .flatMap(({ level, rule, name }) => (level === "error" ? `${rule} ${name}` : []))
          .sort();
      const stale = ["stale-route billing.first", "stale-route billing.retry"];
      assert.deepEqual(errors(await readDefinitions(broker.management, vhost.name)), stale);
      assert.deepEqual(errors(parseDefinitions(await vhost.api("GET", "definitions"))[0]), stale);

      const before = await vhost.snapshot();
      const { stdout } = await command(vhost, ["prune", "--yes"]);
      assert.match(stdout, /^keep +the route from "billing.first" to queue "billing.wait.1.20ms".*Give --stack/m);
      const ahead = await pruned(await withStack(vhost, billing({ retry: { delays: ["1h"] } })));
      assert.deepEqual(keptIn(ahead), ["billing.first: not-deployed", "billing.retry: not-deployed"]);
      const operator = {
        ...(await withStack(vhost, now)),
        management: (await user(vhost, "monitoring", { write: "^$" })).management,
      };
      assert.deepEqual(keptIn(await pruned(operator)), [
        "billing.first: no-route-rights",
        "billing.retry: no-route-rights",
      ]);
      assert.deepEqual(await vhost.snapshot(), before);

      assert.equal((await pruned(await withStack(vhost, now))).deleted.length, 4);
      const live = await readDefinitions(broker.management, vhost.name);
      assert.deepEqual([errors(live), live.bindings.some(({ destination }) => destination === "tap")], [[], true]);
      await fill(vhost, "orders", 100);
      await vhost.waitForDepth("billing.parked", 100);
      const { deleted } = await pruned(await withStack(vhost, now));
      assert.deepEqual(deleted.map(({ name }) => name).sort(), [
        "billing.return.3",
        "billing.wait.1.20ms",
        "billing.wait.2.30ms",
        "billing.wait.3.40ms",
      ]);
      assert.deepEqual(
        (await drain(vhost, "billing.parked")).sort((a, b) => a - b),
        numbers(100),
      );
    });

    it("can be unbound whatever their key, and one at a time", async () => {
      const vhost = await (await deployIn({}, broker)).load({ queues: [{ name: "q" }] });
      const all = ["", ".", "..", "null", "a/b %2E#", "é"].flatMap((key) =>
        [{}, { count: 5 }, { count: "5" }].flatMap((table) => bind("amq.headers", "q", key, table).bindings),
      );
      // RabbitMQ 4.3.6 cannot list a binding that has both a "~" in its key and arguments.
      all.push(...bind("amq.headers", "q", "a~b").bindings);
      await vhost.load({ bindings: all });
      for (const [done, binding] of all.entries()) {
        await deleteBinding(broker.management, vhost.name, binding);
        await deleteBinding(broker.management, vhost.name, binding);
        assert.equal(
          (await vhost.api("GET", "exchanges", ["amq.headers", "bindings", "source"])).length,
          all.length - done - 1,
        );
      }
    });
  });

  describe("status", () => {
    it("shows a retired queue, and asks for a person only while it has messages", async () => {
      const vhost = await deploy(BILLING, ORDERS);
      assert.deepEqual(await problemsOf(await withStack(vhost, ORDERS)), []);
      assert.deepEqual(
        check(await readDefinitions(broker.management, vhost.name)).filter(({ level }) => level === "error"),
        [],
      );

      await fill(vhost, "billing.replay", 3);
      await counted(vhost, "billing", 3);
      const { stdout, status: exitStatus } = await command(vhost, ["status"]);
      assert.equal(exitStatus, 1);
      assert.match(stdout, /^RETIRED {2}KIND {3}MESSAGES {2}CONSUMERS\nbilling {2}queue +3 +0$/m);
      assert.match(stdout, /^1 problem:\n {2}retired: "billing" is retired, and still has 3 messages\. Consume them/m);

      await vhost.load({ queues: [{ name: "successor" }] });
      await completed(replay(targetOf(vhost), "billing", { toQueue: "successor", allowCostlyRead: true }));
      assert.deepEqual(await drain(vhost, "successor"), [0, 1, 2]);
    });

    it("with a stack, reports and prunes only that stack's queues", async () => {
      const alone = { parking: { enabled: false } };
      const [ours, theirs] = [{ queues: { a: alone } }, { queues: { b: alone } }];
      const vhost = await deploy({ queues: { a: alone, "old-a": alone } }, ours);
      await edit(vhost, { queues: { b: alone, "old-b": alone } }, theirs, { stack: "acme/mail/dev" });
      await vhost.publish("", "b");
      await counted(vhost, "b", 1);

      assert.deepEqual(await problemsOf(await withStack(vhost, ours)), []);
      assert.deepEqual(await problemsOf(await withStack(vhost, theirs)), ["no-consumer b"]);
      const { stdout } = await command(vhost, ["status"]);
      assert.match(stdout, /CONSUMERS {2}STACK\na .* acme\/shop\/dev\nb .* acme\/mail\/dev\n/);
      assert.deepEqual(await problemsOf(await withStack(vhost, ours, { vhost: "/" })), ["undeclared /"]);

      await pruned(await withStack(vhost, ours), { idle: 0 });
      assert.deepEqual(await vhost.names("queues"), ["a", "b", "old-b"]);
    });

    it("with a stack whose program declares the components, finds its vhosts by their records", async () => {
      const alone = { parking: { enabled: false } };
      async function deployAs(stack: string, queue: string) {
        const vhost = await deployIn({}, broker);
        await edit(vhost, { queues: { [queue]: alone, old: alone } }, { queues: { [queue]: alone } }, { stack });
        return vhost;
      }
      const ours = [await deployAs("acme/coded/dev", "a"), await deployAs("acme/coded/dev", "b")];
      const theirs = await deployAs("acme/other/dev", "a");
      const stack = stackFile({ "rabbitmq:insecure": true });
      const choice = { stack, endpoint: broker.endpoint.replace("//", "//guest:guest@") };
      assert.deepEqual((await findDeployed(choice)).vhosts, ["/"], "with no project, any stack called dev would fit");

      writeFileSync(join(dirname(stack), "Pulumi.yaml"), "name: coded\nruntime: nodejs\n");
      const target = await findDeployed(choice);
      assert.equal((await peek(target, "b", { allowCostlyRead: true })).vhost, ours[1].name);
      await pruned(target, { idle: 0 });
      const left = await Promise.all([...ours, theirs].map((vhost) => vhost.names("queues")));
      assert.deepEqual(left, [["a"], ["b"], ["a", "old"]]);

      await deployAs("rival/coded/dev", "a");
      await assert.rejects(findDeployed(choice), /"acme\/coded\/dev" and "rival\/coded\/dev". Give --stack the whole/);
    });
  });
});
