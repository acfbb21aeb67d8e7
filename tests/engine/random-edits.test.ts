// The short form of `npm run test:faults -- edits`.

import assert from "node:assert/strict";
import { runSequence } from "../../bench/edits/sequence";
import { compilePackage } from "../../dev/compile";
import { scratchFolder, sharedBroker } from "../support/broker";
import { COMPILED } from "../support/stack";

/** One whose ten edits end in every way that the test asks for. */
const SEED = 3;

describe("random edits under traffic", () => {
  it("are green or change nothing, survive a kill, and lose no message", async () => {
    const [broker, compiled] = await Promise.all([sharedBroker(), COMPILED ?? compilePackage(scratchFolder())]);
    const { failure, runs, counts } = await runSequence({ broker, compiled, seed: SEED, edits: 10 });
    if (failure !== undefined) assert.fail(failure);

    assert.deepEqual(
      [...new Set(runs.map(({ ending }) => ending))]
        .filter((ending) => ["green", "killed", "refused"].includes(ending))
        .sort(),
      ["green", "killed", "refused"],
    );
    assert.ok(runs.some(({ options }) => options.preview));
    assert.ok(new Set(runs.map(({ form }) => form)).size > 1);
    for (const end of [".parked", ".unprocessed", ".unroutable"])
      assert.ok(
        Object.keys(counts.found).some((queue) => queue.endsWith(end)),
        `No message ended in a ${end} queue.`,
      );
  });
});
