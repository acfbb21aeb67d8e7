import assert from "node:assert/strict";
import fc from "fast-check";
import { exactly, permissionPattern } from "../../model/plan/patterns/permission-pattern";

describe("a permission's pattern", () => {
  it("is a plain list while that fits", () => {
    assert.equal(permissionPattern([exactly("b.parked"), exactly("a (eu)")]), String.raw`^(?:a \(eu\)|b\.parked)$`);
    assert.equal(permissionPattern([]), "^$");
  });

  it("matches the same names, and no others, when it is shortened", () => {
    const word = fc.constantFrom("orders", "orders2", "eu", "parked", "a|b", "(x)", "é", "*", "");
    const name = fc
      .array(fc.tuple(word, fc.constantFrom(".", "-", "_", "")), { minLength: 1, maxLength: 4 })
      .map((parts) => parts.flat().join(""));
    const names = fc.uniqueArray(name, { minLength: 130, maxLength: 160 });
    fc.assert(
      fc.property(names, names, (granted, others) => {
        const [exact, numbered] = [granted.slice(20), granted.slice(0, 20)];
        const sets = [...exact.map(exactly), ...numbered.map((start) => ({ start, rest: "\\.[0-9]+" }))];
        const pattern = permissionPattern(sets);
        assert.ok(pattern.includes("(?:", 2));
        const expression = new RegExp(pattern);
        for (const one of [...granted, ...others]) {
          assert.equal(expression.test(one), exact.includes(one), one);
          assert.equal(expression.test(`${one}.7`), numbered.includes(one), one);
        }
      }),
      { seed: 12, numRuns: 40 },
    );
  });
});
