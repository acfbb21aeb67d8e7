import assert from "node:assert/strict";
import { brokerKilled, killedAt, redeclared, undisturbed } from "../../bench/move-faults";
import { MoveScene, QUEUE } from "../../bench/move-run";
import { findBroker } from "../../client/broker-target";
import { readConnectionLimit } from "../../client/connections";
import { migrate } from "../../operations/migrate";
import { privateBroker, Vhost, waitFor, resendDeadLettersAfter } from "../support/broker";
import { depths } from "../support/consumer";
import { drain, fill, targetOf } from "../support/operations";

function assertWhole({ confirmed, lost, faults }) {
  assert.ok(confirmed > 300);
  assert.deepEqual({ lost, faults }, { lost: 0, faults: [] });
}

describe("migrate, under numbered traffic", () => {
  let broker;
  before(async () => {
    broker = await privateBroker();
    await resendDeadLettersAfter(broker, 2000);
  });

  it("loses nothing of a classic, a quorum or a retrying queue, with a pause or with none", async () => {
    const runs = ["classic", "quorum", "retrying"].flatMap((design) =>
      [true, false].map((pause) => undisturbed([broker], design, { pause })),
    );
    for (const counts of await Promise.all(runs)) assertWhole(counts);
  });

  it("finishes when it is run again, however far it came, and when a client declares the old queue", async () => {
    const [killed, again] = await Promise.all([killedAt([broker], "classic", [3, 6, 7, 9, 4]), redeclared([broker])]);
    [killed, again].forEach(assertWhole);
    assert.deepEqual([killed.kills, again.deletions], [5, 2]);
  });

  it("would lose messages, if it went by the count of ready ones", async () => {
    const scene = await MoveScene.start([broker], "control", "classic", { isBoundOnly: true, milliseconds: 10_000 });
    const target = await findBroker({
      stack: scene.stackFile,
      endpoint: broker.endpoint.replace("//", "//guest:guest@"),
    });
    const get = target.management.get.bind(target.management);
    target.management.get = async (path, query) => {
      const answer = await get(path, query);
      return query?.enable_queue_totals ? { ...answer, messages: answer.messages_ready } : answer;
    };
    assert.deepEqual((await migrate(target, { queues: [QUEUE], isBoundOnly: true })).finished, [QUEUE]);
    assert.ok((await scene.count()).lost > 0);
  });

  it("loses nothing when the broker is killed just as a backlog starts to enter a queue that it has made", async () => {
    const vhost = await Vhost.create({ broker });
    await vhost.load({ queues: [{ name: QUEUE, arguments: { "x-queue-type": "classic" } }] });
    await fill(vhost, "", 3000, () => QUEUE);
    const options = { queues: [QUEUE], allClassic: true, isBoundOnly: false, pause: true };
    let killed;
    const onProgress = ({ step, to, done }) =>
      step === "moving" && to === QUEUE && done > 0 && (killed ??= broker.stop("SIGKILL"));
    await migrate(targetOf(vhost), { ...options, onProgress }).catch(() => undefined);
    assert.ok(killed);
    await killed;
    await broker.start();
    await waitFor("the queues to recover", () => depths(vhost).then(Boolean, () => false));
    await migrate(targetOf(vhost), options);
    assert.equal(new Set(await drain(vhost, QUEUE)).size, 3000);
  });

  it("does not close the vhost while the broker is too busy with its log to make a quorum queue", async () => {
    const vhost = await Vhost.create({ broker });
    await vhost.load({ queues: [{ name: QUEUE, arguments: { "x-queue-type": "classic" } }] });
    await fill(vhost, "", 10, () => QUEUE);
    const options = { queues: [QUEUE], allClassic: true, pause: true };
    const stopper = new AbortController();
    const onProgress = ({ step }) => step === "moving" && stopper.abort();
    await migrate(targetOf(vhost), { ...options, signal: stopper.signal, onProgress });

    const writer = "whereis(ra_log_segment_writer)";
    await broker.control("eval", `sys:suspend(${writer}).`);
    const moving = migrate(targetOf(vhost), options);
    try {
      await waitFor("a new queue to wait for the log's writer", async () =>
        (await broker.control("eval", `process_info(${writer}, messages).`)).includes("my_segments"),
      );
      assert.equal(await readConnectionLimit(broker.management, vhost.name), undefined);
    } finally {
      await broker.control("eval", `sys:resume(${writer}).`);
    }
    assert.deepEqual((await moving).finished, [QUEUE]);
    assert.equal(new Set(await drain(vhost, QUEUE)).size, 10);
  });

  it("finishes after the broker was killed while the queue was missing", async () => {
    assertWhole(await brokerKilled([broker], "classic"));
  });
});
