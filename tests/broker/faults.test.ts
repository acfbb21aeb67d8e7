import assert from "node:assert/strict";
import { controlLost, countAcross, NODE_LOSS, TWO_KILLS } from "../../bench/fault-run";

const MESSAGES = 3000;

for (const fault of [TWO_KILLS, NODE_LOSS]) {
  describe(`confirmed messages that always fail, across ${fault.name}`, function () {
    this.timeout(30 * 60_000);
    let outcomes;
    before(async () => (outcomes = await countAcross(fault, MESSAGES)));

    for (const [name, end] of [
      ["retry", "work.parked"],
      ["chain", "jobs.unprocessed"],
    ]) {
      it(`all end in ${end} with ${name}`, () => {
        const runs = outcomes.filter(({ design, control }) => design === name && !control);
        assert.notEqual(runs.length, 0);
        for (const { confirmed, lost, unexpected, found } of runs) {
          assert.deepEqual(
            { confirmed, lost, unexpected, ends: Object.keys(found) },
            { confirmed: MESSAGES, lost: 0, unexpected: 0, ends: [end] },
          );
        }
      });
    }

    it("are reported lost with default dead-lettering", () => {
      assert.ok(controlLost(outcomes), JSON.stringify(outcomes));
    });
  });
}
