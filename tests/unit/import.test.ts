import assert from "node:assert/strict";
import { adopt } from "../../model/adopt/declaration";
import { exchange, operatorPolicy, policy, topology } from "../support/topologies";

const imported = (version, ...parts) =>
  adopt("shop", topology(exchange("orders", "topic"), ...parts, { version })).declaration;

describe("import", () => {
  it("accepts the errors that a preview would stop on, and that no declaration can mend", () => {
    const { accept } = imported("4.3.6", operatorPolicy("all", ".*", { expires: 60_000 }));
    assert.deepEqual(
      accept.map(({ rule, name }) => `${rule} ${name}`),
      ["queue-expires shop.unroutable.expired", "queue-expires shop.unroutable"],
    );
  });

  it("outranks a policy that would stop the unroutable queue from keeping what expires", () => {
    const { accept, unroutable } = imported("4.3.6", policy("slow", ".*", { "consumer-timeout": 1 }, 20, "queues"));
    assert.deepEqual([accept, unroutable.queues[0].policy.priority], [undefined, 21]);
  });

  it("does not accept what the release of an old export refuses", () => {
    assert.equal(imported("3.6.9").accept, undefined);
  });

  it("states brokerVersion only where the plan depends on it", () => {
    const ttl = policy("ttl", ".*", { "message-ttl": 1000 });
    const versions = [imported("3.10.8", ttl), imported("3.10.8"), imported("3.13.7", ttl)].map(
      ({ brokerVersion }) => brokerVersion,
    );
    assert.deepEqual(versions, ["3.10", "3.10", undefined]);
  });
});
