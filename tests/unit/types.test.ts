import assert from "node:assert/strict";
import { CHECKOUT } from "../../dev/system";
import { execute } from "../support/process";

describe("a topology's type", () => {
  it("refuses a mistyped name, and takes a computed one", async () => {
    const options = "--noEmit --strict --skipLibCheck --target es2023 --module nodenext --types node".split(" ");
    const args = [require.resolve("typescript/bin/tsc"), ...options, "tests/fixtures/typed-programs.ts"];
    const { status, output } = await execute(process.execPath, args, { cwd: CHECKOUT });
    assert.equal(status, 0, output);
  });
});
