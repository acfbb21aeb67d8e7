import assert from "node:assert/strict";
import { accepting, asQuorum, plain, PlainProgram, STYLES, topology } from "../support/plain-programs";

const EXISTING = { queues: { billing: { existing: true, retry: { delays: ["1s"] } } } };
const DROPPED_QUEUE =
  /resource-dropped {2}queue "billing"\s+.*resource "billing-queue".*"billing" holds [1-9][\d,]* messages\.\s+Put the resource back.*accept this finding/;
const PAID = [{ exchange: "orders", key: "paid", existing: true }];

for (const style of Object.keys(STYLES)) {
  describe(`a plain resource that leaves ${style === "synchronous" ? "a" : "an"} ${style} program`, () => {
    let program: PlainProgram;
    afterEach(() => program.remove());

    it("keeps its queue, which is listed as existing, until the user lets go of the resource", async () => {
      program = await PlainProgram.create(style);
      await program.write(plain("exchange", "queue", "binding")).up();
      await program.startTraffic();
      const before = await program.vhost.snapshot();
      await program.write(plain("exchange"), topology(EXISTING)).assertRefused(DROPPED_QUEUE);
      assert.deepEqual(await program.vhost.snapshot(), before);

      await program.write(plain("exchange", "queue", "binding"), topology(EXISTING)).up();
      await program.write(plain("exchange"), topology(EXISTING)).assertRefused(DROPPED_QUEUE);

      program.write(plain("exchange"), topology({ ...EXISTING, ...accepting("resource-dropped", "billing") }));
      assert.match(await program.up(), /queue "billing" stays on the broker/);
      await program.write(plain("exchange"), topology(EXISTING)).up();
      const names = (await program.stack.resources()).map(({ urn }) => urn.split("::").at(-1));
      assert.deepEqual(
        names.filter((name) => /billing-queue|paid/.test(name)),
        [],
      );
      await program.assertAllKept();
    });

    it("keeps its vhost, exchange, binding and queue when a topology declares them", async () => {
      program = await PlainProgram.create(style, { hasVhost: false });
      await program.write(asQuorum(plain("vhost", "exchange", "queue", "binding"))).up();
      await program.startTraffic();

      const bound = { queues: { billing: { existing: true, bindings: PAID } } };
      await program
        .write(asQuorum(plain("exchange", "queue")), topology(bound))
        .assertRefused(/resource-dropped {2}vhost "plain-\d+"\s+.*"billing" holds [1-9]/);
      // The binding has moved into the topology too. The second run forgets what the first let go of.
      program.write(asQuorum(plain("exchange", "queue")), topology({ ...bound, createVhost: true }));
      await program.up();
      await program.up();

      const queues = { billing: { parking: { by: "policy" }, bindings: [{ exchange: "orders", key: "paid" }] } };
      program.write("", topology({ createVhost: true, exchanges: { orders: { type: "topic" } }, queues }));
      assert.match(await program.up(), /takes over "orders", "billing"/);
      await program.assertAllKept();
    });
  });
}
