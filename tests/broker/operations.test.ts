// The commands against a broker of their own, which they can kill, block and reach over TLS.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { findAmqp } from "../../cli/connect";
import { AmqpConnection } from "../../client/amqp/connection";
import { WINDOW } from "../../client/amqp/scan-queue";
import { readCounts } from "../../client/statistics";
import { freePort } from "../../dev/system";
import { planTopology } from "../../model/plan";
import { privateBroker, scratchFolder, waitFor } from "../support/broker";
import { depths } from "../support/consumer";
import {
  begin,
  command,
  deployOn,
  drain,
  fill,
  onTerminal,
  rejectNext,
  report,
  SHOP,
  stackFile,
} from "../support/operations";
import { cli } from "../support/process";

const PASSWORD = "s3cret/p@ss%41 word";

function certificates() {
  const cwd = scratchFolder();
  const key = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"];
  const openssl = (...args: string[]) => execFileSync("openssl", [...key, ...args], { cwd, stdio: "pipe" });
  openssl("-subj", "/CN=Private CA", "-keyout", "ca.key", "-out", "ca.pem");
  const leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  openssl(
    "-subj",
    "/CN=broker",
    "-CA",
    "ca.pem",
    "-CAkey",
    "ca.key",
    ...leaf,
    "-keyout",
    "key.pem",
    "-out",
    "cert.pem",
  );
  return { cacertfile: join(cwd, "ca.pem"), certfile: join(cwd, "cert.pem"), keyfile: join(cwd, "key.pem") };
}

const withDelays = (...delays: string[]) => ({
  exchanges: { orders: { type: "topic", redelivery: { delays: delays.slice(0, 1) } } },
  queues: { billing: { ...SHOP.queues.billing, retry: { delays } } },
});

/** Does what `pulumi up` does: the old bindings go, and the retained objects stay. */
async function change(vhost, before, after) {
  const { objects } = planTopology("shop", before);
  const replaced = new Set(
    objects.filter(({ removal }) => removal === "delete").map(({ object }) => `${object.source} ${object.destination}`),
  );
  for (const { source, destination, properties_key } of await vhost.api("GET", "bindings")) {
    if (replaced.has(`${source} ${destination}`))
      await vhost.api("DELETE", "bindings", ["e", source, "q", destination, properties_key]);
  }
  await vhost.load(planTopology("shop", after).definitions);
}

describe("operations", () => {
  let broker, files, https: number, amqps: number;

  before(async () => {
    [files, https, amqps] = [certificates(), await freePort(), await freePort()];
    const under = (prefix: string) =>
      Object.fromEntries(Object.entries(files).map(([key, file]) => [prefix + key, file]));
    broker = await privateBroker({
      settings: {
        "listeners.ssl.1": `127.0.0.1:${amqps}`,
        // `prune` waits for new samples, which by default come every 5 s.
        ...Object.fromEntries(
          ["global.minute", "basic.minute", "detailed.10"].map((kind) => [
            `management.sample_retention_policies.${kind}`,
            1,
          ]),
        ),
        channel_max: 4,
        "management.ssl.ip": "127.0.0.1",
        "management.ssl.port": https,
        ...under("ssl_options."),
        ...under("management.ssl."),
      },
    });
    await broker.control("eval", "application:set_env(rabbit, quorum_tick_interval, 500).");
  });

  after(() => broker?.remove());

  /** A user with the rights that docs/operations.md lists, and no others. */
  async function operator(vhost, tags = "monitoring") {
    const name = `operator-${vhost.name}`;
    await broker.management.send("PUT", ["users", name], {}, { password: PASSWORD, tags });
    await vhost.api("PUT", "permissions", [name], {
      configure: "^(billing\\.(wait|return)|orders\\.delayed)\\.[0-9]",
      write: "^(billing\\.replay|orders)$",
      read: "\\.(parked|unroutable|unprocessed)$",
    });
    return { RABBITMQ_USERNAME: name, RABBITMQ_PASSWORD: PASSWORD };
  }

  const problems = async (vhost, args = [], env = {}) =>
    (await report(vhost, ["status", ...args], 1, env)).problems.map(({ message }) => message);

  describe("status", () => {
    it("waits for a new queue's figures, and counts what each queue holds", async () => {
      const vhost = await deployOn(broker, withDelays("1h"));
      const env = await operator(vhost);
      assert.equal((await report(vhost, ["status"], 0, env)).ok, true);

      await fill(vhost, "orders", 7, (number) => (number < 5 ? "order.paid" : "lost"));
      await rejectNext(vhost, "billing", 2);
      await vhost.publish("orders.delayed", "order.paid");
      await waitFor("the statistics", async () => {
        const counts = await readCounts(broker.management, vhost.name);
        const ready = ["billing", "billing.wait.1.1h", "orders.delayed.1h", "shop.unroutable"].map(
          (name) => counts.get(name).ready,
        );
        return ready.join() === "3,2,1,2";
      });
      const { status, stdout } = await command(vhost, ["status"], env);
      assert.equal(status, 1);
      assert.deepEqual(stdout.split("\n").slice(2), [
        "HOLDING QUEUE       KIND         MESSAGES",
        "billing.parked      parked              0",
        "orders.unprocessed  unprocessed         0",
        "shop.unroutable     unroutable          2",
        "",
        "WORK QUEUE  READY  UNACKED  WAITING  STUCK  CONSUMERS",
        "billing         3        0        2      0          0",
        "",
        "DELAYS FOR  WAITING  STUCK",
        "orders            1      0",
        "",
        `${"NODE".padEnd(broker.node.length)}  MEMORY  DISK`,
        `${broker.node}  ok      ok`,
        "",
        "2 problems:",
        `  held: "shop.unroutable" holds 2 messages. Run: rabbitmq-topology peek --vhost ${vhost.name} shop.unroutable`,
        '  no-consumer: "billing" has 3 messages and no consumer. Start one.',
        "",
      ]);
    });

    it("names each binding that a recreated exchange lost, and the dead letters that are stuck", async () => {
      const vhost = await deployOn(broker);
      const stack = [
        "--stack",
        stackFile({ "rabbitmq-topology:topologies": { shop: { ...SHOP, vhost: vhost.name } } }),
      ];
      await report(vhost, ["status", ...stack]);

      await fill(vhost, "billing.replay", 1);
      for (const name of ["orders", "billing.park"]) await vhost.api("DELETE", "exchanges", [name]);
      await vhost.load({ exchanges: [{ name: "orders", type: "topic" }] });
      await rejectNext(vhost, "billing", 1);
      await waitFor(
        "the statistics",
        async () => (await readCounts(broker.management, vhost.name)).get("billing").deadLetters,
      );
      const restore = "is missing. Restore it with pulumi up --refresh.";
      assert.deepEqual(await problems(vhost, stack), [
        '"billing" cannot pass on 1 dead letter: the next queue is full, missing or unbound. The broker tries again every 3 minutes.',
        `The exchange "billing.park" ${restore}`,
        `The binding from "orders" to "audit" with key "order.paid" ${restore}`,
        `The binding from "billing.park" to "billing.parked" with key "" ${restore}`,
        `The binding from "orders" to "billing" with key "order.paid" ${restore}`,
      ]);
    });

    it("has figures for a classic queue, a stream, and an existing queue that the stack binds", async () => {
      const queues = { classic: { type: "classic" }, log: { type: "stream" }, theirs: { existing: true } };
      const vhost = await (await deployOn(broker, { queues })).load({ queues: [{ name: "theirs" }] });
      const stack = stackFile({ "rabbitmq-topology:topologies": { shop: { queues, vhost: vhost.name } } });
      const { vhosts } = await report(vhost, ["status", "--stack", stack]);
      assert.deepEqual(
        vhosts[0].work.map(({ name, ready }) => [name, ready]),
        Object.keys(queues).map((name) => [name, 0]),
      );
    });

    it("does not pass what it cannot see", async () => {
      const vhost = await deployOn(broker, {});
      assert.deepEqual(await problems(vhost, [], await operator(vhost, "management")), [
        "The alarms cannot be read. Give the user the monitoring tag.",
        `Vhost "${vhost.name}" has no queue of a topology. Check --vhost, or deploy one.`,
      ]);
    });
  });

  describe("prune", () => {
    const named = (objects) => objects.map(({ name, keep }) => (keep ? `${name}: ${keep}` : name)).sort();

    it("removes what is retired and drained, and nothing else", async () => {
      const before = withDelays("20ms", "1h", "2h");
      const vhost = await deployOn(broker, before);
      const env = await operator(vhost);
      await vhost.load({
        queues: [{ name: "billing.wait.9.1s" }],
        exchanges: [{ name: "billing.return.9", type: "fanout" }],
      });
      // Too new for the statistics, which still show this queue as empty.
      await fill(vhost, "orders", 1);
      await rejectNext(vhost, "billing", 2);
      await vhost.waitForDepth("billing.wait.2.1h", 1);
      await change(vhost, before, withDelays("30ms"));
      const all = async () => [...(await vhost.names("queues")), ...(await vhost.names("exchanges"))];
      const existing = await all();

      const { retired } = await report(vhost, ["prune", "--dry-run"], 0, env);
      const drained = ["billing.return.3", "billing.wait.1.20ms", "billing.wait.3.2h", "orders.delayed.20ms"];
      const kept = [
        "billing.return.2: a wait queue still drains through it",
        "billing.wait.2.1h: 1 message still waiting",
      ];
      assert.deepEqual(named(retired), [...drained, ...kept].sort());
      assert.equal((await command(vhost, ["prune"], env)).status, 2);
      assert.deepEqual(await all(), existing);

      assert.deepEqual(named((await report(vhost, ["prune", "--yes"], 0, env)).deleted), drained);
      assert.deepEqual(
        await all(),
        existing.filter((name) => !drained.includes(name)),
      );
    });

    it("keeps a queue that holds a dead letter, and one that is declared again while it asks", async () => {
      const before = withDelays("20ms", "1h");
      const vhost = await deployOn(broker, before);
      await fill(vhost, "orders", 1);
      await vhost.api("DELETE", "exchanges", ["billing.return.1"]);
      await rejectNext(vhost, "billing", 1);
      await waitFor(
        "a held dead letter",
        async () => (await readCounts(broker.management, vhost.name)).get("billing.wait.1.20ms").deadLetters,
      );
      await change(vhost, before, withDelays("30ms"));

      const { stdout } = await onTerminal(vhost, ["prune"], async () => {
        await change(vhost, withDelays("30ms"), withDelays("30ms", "1h"));
        return "y";
      });
      assert.match(stdout, /keep +queue "billing.wait.1.20ms".*: 1 dead letter not yet passed on/);
      assert.match(stdout, /delete +queue "billing.wait.2.1h".*Delete 3 objects.*Deleted 1 object\./s);
      const waits = (await vhost.names("queues")).filter((name) => /wait|delayed/.test(name));
      assert.deepEqual(waits, [
        "billing.wait.1.20ms",
        "billing.wait.1.30ms",
        "billing.wait.2.1h",
        "orders.delayed.30ms",
      ]);
    });
  });

  describe("replay", () => {
    it("works over TLS as a least-privilege user, who leaves another user's message where it is", async () => {
      const vhost = await deployOn(broker);
      const env = {
        ...(await operator(vhost)),
        RABBITMQ_ENDPOINT: `https://127.0.0.1:${https}`,
        RABBITMQ_CACERT: files.cacertfile,
      };
      await vhost.publish("billing.park", "order.paid", "0", { userId: "guest" });
      await fill(vhost, "billing.park", 100);
      await fill(vhost, "orders", 2, String);

      const { child, done } = begin(vhost, ["replay", "billing.parked", "--rate", "1"], env);
      const ours = await waitFor("its connections", async () => {
        const found = (await broker.management.get(["connections"])).filter(
          ({ user }) => user === env.RABBITMQ_USERNAME,
        );
        return found.length === 2 && found.every(({ ssl }) => ssl !== undefined) && found;
      });
      assert.deepEqual(
        ours.map(({ ssl, port }) => [ssl, port]),
        [0, 1].map(() => [true, amqps]),
      );
      child.kill("SIGINT");
      await done;
      const { left, stayed } = await report(vhost, ["replay", "billing.parked"], 1, env);
      assert.equal(left, 1);
      assert.match(stayed[0].reason, /its user_id is "guest"/);

      await report(vhost, ["discard", "shop.unroutable", "--key", "0", "--yes"], 0, env);
      await report(vhost, ["replay", "shop.unroutable", "--to-key", "order.paid"], 0, env);
      await operator(vhost, "monitoring,impersonator");
      await report(vhost, ["replay", "billing.parked"], 0, env);
      assert.deepEqual(await depths(vhost), { audit: 1, billing: 102 });
    });

    it("says why it cannot connect or publish, and never prints the password", async () => {
      const vhost = await deployOn(broker);
      await fill(vhost, "audit.park", 1);
      const env = await operator(vhost);
      const amqp = (url: string) => ({ RABBITMQ_AMQP_ENDPOINT: url });
      for (const [changed, reason] of [
        [{}, /refused to publish: ACCESS_REFUSED.*audit\.replay/],
        [{ RABBITMQ_PASSWORD: `${PASSWORD}!` }, /wrong username or password/],
        [{ RABBITMQ_ENDPOINT: `https://127.0.0.1:${https}` }, /TLS with https:.* failed.*RABBITMQ_CACERT/],
        [amqp(`amqps://127.0.0.1:${amqps}`), /TLS with amqps:.* failed.*RABBITMQ_CACERT/],
        [amqp(`amqp://user:s3cret@127.0.0.1:${broker.ports.amqp}`), /takes only a host and a port/],
      ] as const) {
        const { status, output } = await command(vhost, ["replay", "audit.parked"], { ...env, ...changed });
        assert.notEqual(status, 0);
        assert.match(output, reason);
        assert.doesNotMatch(output, /s3cret/);
      }
      assert.deepEqual(await depths(vhost), { "audit.parked": 1 });
    });

    it("takes the broker, the user and the vhost from a stack's name", async () => {
      const vhost = await deployOn(broker);
      await fill(vhost, "billing.park", 1);
      const cwd = scratchFolder();
      const { amqp, management } = broker.ports;
      const topologies = { shop: { ...SHOP, vhost: vhost.name }, other: { vhost: "other" } };
      stackFile(
        { "rabbitmq-topology:broker": { ports: { amqp, management } }, "rabbitmq-topology:topologies": topologies },
        cwd,
      );
      const { status, output } = await cli(["replay", "billing.parked", "--stack", "dev"], { cwd });
      assert.equal(status, 0, output);
      assert.equal(await vhost.depth("billing"), 1);
    });

    it("refuses an AMQP address that belongs to another cluster", async () => {
      const target = await findAmqp(broker.management, "/");
      assert.equal(await AmqpConnection.use(target, async () => "connected"), "connected");
      await assert.rejects(
        AmqpConnection.use({ ...target, cluster: "another" }, assert.fail),
        /but the management API is "another"/,
      );
    });

    it("holds more messages than the broker has channels for", async () => {
      const vhost = await deployOn(broker);
      await fill(vhost, "billing.park", 6000, String);
      const { moved, left } = await report(vhost, ["replay", "billing.parked", "--key", "5999"]);
      assert.deepEqual([moved, left], [1, 5999]);
      await vhost.waitForDepth("billing.parked", 5999);
    });

    it("passes over a message that is too large for the broker", async () => {
      const vhost = await deployOn(broker);
      for (const body of ["0", "1", "2".padStart(3_000_000), "3"])
        await vhost.publish("billing.park", "order.paid", body);
      await broker.control("eval", "persistent_term:put(max_message_size, 1000000).");
      const { moved, stayed } = await report(vhost, ["replay", "billing.parked"], 1);
      assert.equal(moved, 3);
      assert.match(stayed[0].reason, /larger than the broker now accepts/);
      assert.deepEqual([...new Set(await drain(vhost, "billing"))], [0, 1, 3]);
      assert.deepEqual(await drain(vhost, "billing.parked"), [2]);
    });

    it("stops when the broker blocks publishing, and status shows the alarm", async () => {
      const vhost = await deployOn(broker);
      await fill(vhost, "billing.park", 2000);
      await broker.control("set_vm_memory_high_watermark", "0.000001");
      try {
        await waitFor("the alarm", async () => (await broker.management.get(["nodes"]))[0].mem_alarm);
        const { stopped } = await report(vhost, ["replay", "billing.parked"], 1);
        assert.equal(stopped, "The broker has blocked publishing: low on memory. Clear the alarm first.");
        assert.match((await problems(vhost))[0], /has a memory alarm/);
      } finally {
        await broker.control("set_vm_memory_high_watermark", "0.6");
      }
      assert.equal(new Set([...(await drain(vhost, "billing")), ...(await drain(vhost, "billing.parked"))]).size, 2000);
    });

    it("loses nothing when the broker is killed, and duplicates no more than its window", async () => {
      const vhost = await deployOn(broker);
      const total = 20_000;
      await fill(vhost, "billing.park", total);
      const { done } = begin(vhost, ["replay", "billing.parked", "--rate", "6000"]);
      await waitFor("some to move", async () => (await vhost.depth("billing")) > 3000);
      await broker.stop("SIGKILL");
      const { status, stderr } = await done;
      assert.equal(status, 1);
      assert.match(stderr, /Stopped\. The connection to the broker was lost/);

      await broker.start();
      // A recovered queue gives back what was unacknowledged a moment after it starts.
      await waitFor("the rest to move", async () => {
        await command(vhost, ["replay", "billing.parked"]);
        const { ready, unacknowledged } = (await readCounts(broker.management, vhost.name)).get("billing.parked");
        return ready === 0 && unacknowledged === 0;
      });
      const arrived = await drain(vhost, "billing");
      assert.equal(new Set(arrived).size, total);
      assert.ok(arrived.length - total <= WINDOW, `${arrived.length - total} duplicates`);
    });
  });
});
