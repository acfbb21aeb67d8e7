// What the commands for held messages read and print, where that needs no broker.

import assert from "node:assert/strict";
import { CHECKOUT } from "../../dev/system";
import { cli, start } from "../support/process";

/** Runs code in a process of its own, for its standard streams. */
const script = (code: string, options = {}) =>
  start(process.execPath, ["--require", require.resolve("tsx/cjs"), "--eval", code], { cwd: CHECKOUT, ...options });

describe("a new body", () => {
  it("comes from standard input with -", async () => {
    const input = "é".repeat(100_000);
    const code = 'require("./cli/new-body.ts").readNewBody("-").then(({ bytes }) => process.stdout.write(bytes))';
    assert.equal((await script(code, { input }).done).output, input);
  });

  it("is refused before a broker is needed, if it is empty or shares standard input with --only", async () => {
    const mend = (...args) => cli(["mend", "billing.parked", "--new-body", "-", ...args]);
    const [empty, shared] = await Promise.all([mend("--id", "a"), mend("--only", "-")]);
    assert.deepEqual([empty.status, empty.stderr], [2, '"-" is empty, so nothing was sent.\n']);
    assert.match(shared.stderr, /cannot both read standard input/);
  });
});
