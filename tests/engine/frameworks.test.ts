// Real services that declare their own queues, from `import` to a replay.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import { CHECKOUT } from "../../dev/system";
import { planTopology } from "../../model/plan";
import { skip, Vhost, waitFor } from "../support/broker";
import { DRAMATIQ, FRAMEWORKS, Service } from "../support/frameworks";
import { command, samplingBroker } from "../support/operations";
import { startPrometheus } from "../support/prometheus";
import { Stack } from "../support/stack";

const retry = { delays: ["200ms", "400ms"] };
const topologyIn = (text) => Object.values(parse(text).config["rabbitmq-topology:topologies"])[0];

describe("a framework that declares its own queue", () => {
  let broker, vhost: Vhost, service: Service;
  before(async () => (broker = await samplingBroker()));
  beforeEach(async () => (vhost = await Vhost.create({ broker })));
  afterEach(async () => {
    await service?.stop();
    await vhost.remove();
  });

  async function output(args: string[], status = 0) {
    const result = await command(vhost, args);
    assert.equal(result.status, status, result.output);
    return result.stdout;
  }

  /** `traffic` runs while Prometheus watches. */
  async function assertHealthy(traffic) {
    const prometheus = await startPrometheus(broker, await output(["alerts", "--for", "1s"]));
    const acknowledged = async () =>
      Number(
        (await prometheus.query(`sum(rabbitmq_detailed_queue_messages_acked_total{vhost="${vhost.name}"})`))[0]
          ?.value[1] ?? 0,
      );
    await traffic();
    await Promise.all([output(["check"]), output(["status"]), waitFor("the metrics", acknowledged)]);
    await waitFor("the rules to be evaluated", async () => (await prometheus.evaluations()) > 3);
    assert.deepEqual(await prometheus.firing(), []);
    await prometheus.stop();
  }

  for (const [name, framework] of Object.entries(FRAMEWORKS)) {
    const example = `examples/frameworks/${name}`;
    const { queue, route } = framework;

    describe(name, () => {
      beforeEach(function () {
        if (framework.missing?.()) skip(this, framework.missing());
      });

      it("gets retry, parking and replay from import, one edit and up, while it runs", async () => {
        const stack = await Stack.create({ broker });
        service = await (await Service.build(framework, example)).start(vhost);
        let [sent, isFlowing] = [0, true];
        const traffic = (async () => {
          for (; isFlowing; await sleep(50)) await service.order(vhost, `good-${sent++}`);
        })();
        const imported = topologyIn(await output(["import"]));
        try {
          assert.deepEqual(imported.queues, { [queue]: { existing: true, role: "work" } });
          imported.queues[queue].retry = retry;
          await stack.topologies({ shop: imported }).up();
          await assertHealthy(() => service.order(vhost, "plain"));

          await service.order(vhost, "bad", "lamp");
          await vhost.waitForDepth(`${queue}.parked`, 1);
          assert.equal(service.count("attempt", "bad"), 3);
          service.stock("lamp");
          await output(["replay", `${queue}.parked`]);
          await service.until("the replayed order", () => service.count("charged", "bad") === 1);
          if (route[0] !== "") {
            await vhost.publish(route[0], "order.payed");
            await vhost.waitForDepth(imported.unroutable.name, 1);
          }
        } finally {
          isFlowing = false;
          await traffic;
        }
        await service.until("every order", () => service.output.match(/charged good-/g).length === sent);
        assert.doesNotMatch(service.output, /PRECONDITION.FAILED|\b406\b.*(channel|queue)/i);

        // Started again, it declares its queue as before, with no more rights than its example gives it.
        const { applications } = topologyIn(readFileSync(join(CHECKOUT, example, "Pulumi.example.yaml"), "utf8"));
        const user = { [name]: applications.biller };
        const [permissions] = planTopology("shop", { ...imported, applications: user }).objects.filter(
          ({ kind }) => kind === "permissions",
        );
        await broker.management.send("PUT", ["users", name], {}, { password: "secret", tags: "" });
        await vhost.api("PUT", "permissions", [name], permissions.object);
        await service.stop();
        await waitFor("the consumer to go", async () => (await service.consumers(vhost)) === 0);
        await service.start(vhost, broker.amqpUrl(vhost.name).replace("guest:guest", `${name}:secret`));
        await service.order(vhost, "last", "sofa");
        await vhost.waitForDepth(`${queue}.parked`, 1);
        assert.doesNotMatch(service.output, /ACCESS.REFUSED|PRECONDITION.FAILED/);
      });

      async function attachedWithout(settings: RegExp) {
        service = await (await Service.build(framework, example, settings)).start(vhost);
        await vhost.load(planTopology("shop", { queues: { [queue]: { existing: true, retry } } }).definitions);
        await waitFor("the policy", async () => (await vhost.api("GET", "queues", [queue])).policy);
      }

      async function assertGone() {
        await service.order(vhost, "next");
        await service.until("the next order", () => service.count("charged", "next") === 1);
        const total = async () => (await vhost.api("GET", "queues")).reduce((sum, { messages }) => sum + messages, 0);
        await waitFor("every queue to be empty", async () => (await total()) === 0);
        await service.stop();
        assert.deepEqual([await vhost.depth(queue), await vhost.depth(`${queue}.parked`)], [0, 0]);
      }

      if (name === "spring" || name === "golevelup") {
        it("without its settings requeues a failure for ever, which status names", async () => {
          await attachedWithout(/./);
          await service.order(vhost, "bad", "lamp");
          await waitFor("the loop to show", async () =>
            /requeue-loop: .*default-requeue-rejected=false/.test((await command(vhost, ["status"])).stdout),
          );
          assert.equal(await vhost.depth(`${queue}.parked`), 0);
        });
      } else {
        for (const [title, settings] of name === "celery"
          ? [
              ["acks_late", /acks_late/],
              ["acks_on_failure", /on_failure/],
            ]
          : [["its settings", /./]]) {
          it(`without ${title} loses a failure after one attempt`, async () => {
            await attachedWithout(settings);
            await service.order(vhost, "bad", "lamp");
            await service.until("the attempt", () => service.count("attempt", "bad") > 0);
            await assertGone();
            assert.equal(service.count("attempt", "bad"), 1);
          });
        }
      }

      if (name === "spring") {
        it("parks a message that it cannot convert, and without its error handler drops it", async () => {
          const unreadable = () => vhost.publish(...route, "{", { contentType: "application/json" });
          await attachedWithout(/^$/);
          await unreadable();
          await vhost.take(`${queue}.parked`);
          await service.stop();
          await waitFor("the consumer to go", async () => (await service.consumers(vhost)) === 0);
          await attachedWithout(/@Component/);
          await unreadable();
          await service.until("it to be discarded", () => /x-death header detected/.test(service.output));
          await assertGone();
        });
      }
    });
  }

  it("Dramatiq keeps its own error queue, which is watched and replayed as it is", async () => {
    service = await (await Service.build(DRAMATIQ, DRAMATIQ.folder)).start(vhost);
    await assertHealthy(() => service.order(vhost, "good"));
    const file = await output(["import", "--retry", "1s"]);
    assert.deepEqual(topologyIn(file).queues, {
      default: { existing: true, role: "work" },
      "default.DQ": { existing: true, role: "wait" },
      "default.XQ": { existing: true, role: "dead-letter" },
    });

    await service.order(vhost, "bad", "lamp");
    await vhost.waitForDepth("default.XQ", 1);
    await waitFor("status", async () => /held: "default.XQ"/.test((await command(vhost, ["status"])).stdout));
    assert.match(
      await output(["peek", "default.XQ"]),
      /rejected 1 time by "default": "LookupError: No price for lamp".*id "bad", type "charge"\n {2}published /s,
    );
    service.stock("lamp");
    await output(["replay", "default.XQ"]);
    await service.until("the replayed order", () => service.count("charged", "bad") === 1);
  });
});
