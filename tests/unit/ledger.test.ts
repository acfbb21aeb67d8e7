import assert from "node:assert/strict";
import { Ledger } from "../../bench/ledger";

describe("the ledger of a fault test", () => {
  it("tells lost, duplicated, recovered and unexpected messages apart", () => {
    const ledger = new Ledger();
    const [kept, lost, tripled, recovered] = Array.from({ length: 5 }, () => ledger.issue());
    for (const body of [kept, lost, tripled]) ledger.confirm(body);
    for (const body of [kept, tripled, tripled, recovered]) ledger.find(body, "parked");
    for (const body of [tripled, new Ledger().issue()]) ledger.find(body, "unroutable");

    assert.deepEqual(ledger.counts(), {
      confirmed: 3,
      lost: 1,
      unexpected: 1,
      duplicated: 2,
      recovered: 1,
      found: { parked: 4, unroutable: 2 },
    });
  });

  it("puts each loss down to the label that it was issued with", () => {
    const ledger = new Ledger();
    const [kept, ...lost] = ["first", "first", "second", "second"].map((label) => ledger.issue(label));
    ledger.issue("unconfirmed");
    for (const body of [kept, ...lost]) ledger.confirm(body);
    ledger.find(kept, "parked");
    assert.deepEqual(Object.fromEntries(ledger.losses()), { first: 1, second: 2 });
  });
});
