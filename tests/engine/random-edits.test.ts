// The short form of `npm run test:faults -- edits`.

import assert from "node:assert/strict";
import { compilePackage } from "../../bench/edits/deployer";
import { runSequence } from "../../bench/edits/sequence";
import { scratchFolder, sharedBroker } from "../support/broker";

/** One whose ten edits end in every way that the test asks for. */
const SEED = 3;

describe("random edits under traffic", () => {
  it("are green or change nothing, survive a kill, and lose no message", async () => {
    const [broker, compiled] = await Promise.all([sharedBroker(), compilePackage(scratchFolder())]);
    const { failure, runs, counts } = await runSequence({ broker, compiled, seed: SEED, edits: 10 });
    if (failure !== undefined) assert.fail(failure);

    assert.deepEqual(
      [...new Set(runs.map(({ ending }) => ending))].filter((ending) => ending !== "asks for refresh").sort(),
      ["green", "killed", "refused"],
    );
    assert.ok(runs.some(({ preview }) => preview));
    assert.ok(runs.some(({ kinds }) => kinds.includes("go back")));
    for (const end of [".parked", ".unprocessed", ".unroutable"])
      assert.ok(
        Object.keys(counts.found).some((queue) => queue.endsWith(end)),
        `No message ended in a ${end} queue.`,
      );
  });
});
