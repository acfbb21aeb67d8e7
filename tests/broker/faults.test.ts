import assert from "node:assert/strict";
import { countAcross, NODE_LOSS, TWO_KILLS } from "../../bench/fault-run";
import { reject, Traffic } from "../../bench/traffic";
import { useTopologies } from "../support/consumer";

const MESSAGES = 3000;

for (const fault of [TWO_KILLS, NODE_LOSS]) {
  describe(`confirmed messages that always fail, across ${fault.name}`, function () {
    this.timeout(30 * 60_000);
    let outcomes;
    before(async () => (outcomes = await countAcross(fault, MESSAGES)));

    for (const [name, end] of [
      ["retry", "work.parked"],
      ["policy", "work.parked"],
      ["chain", "jobs.unprocessed"],
    ]) {
      it(`all end in ${end} with ${name}`, () => {
        const runs = outcomes.filter(({ design }) => design === name);
        assert.notEqual(runs.length, 0);
        for (const { confirmed, lost, unexpected, found } of runs) {
          assert.deepEqual(
            { confirmed, lost, unexpected, ends: Object.keys(found) },
            { confirmed: MESSAGES, lost: 0, unexpected: 0, ends: [end] },
          );
        }
      });
    }
  });
}

// Whether a fault costs default dead-lettering anything is a race, which `npm run test:faults` reports. This loss is certain.
describe("the count of a fault test", () => {
  const deploy = useTopologies();

  it("finds exactly the messages that went missing between two retries", async () => {
    const vhost = await deploy({
      exchanges: { jobs: { type: "fanout" } },
      queues: { work: { bindings: [{ exchange: "jobs" }], retry: { delays: ["100ms"] } } },
    });
    let toDrop = 7;
    const fail = (channel, message) =>
      message.properties.headers?.["x-death"] && toDrop-- > 0 ? channel.ack(message) : reject(channel, message);
    const route = { brokers: [vhost.broker], vhost: vhost.name, exchange: "jobs", queue: "work" };
    const traffic = new Traffic({ ...route, fail, messages: 50 });
    await traffic.until("every confirm", () => traffic.confirmed === 50);

    const { confirmed, lost, found } = await traffic.drain(["work.parked"]);
    assert.deepEqual({ confirmed, lost, found }, { confirmed: 50, lost: 7, found: { "work.parked": 43 } });
  });
});
