import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { seriesOf, TESTED_SERIES } from "../../model/rabbitmq/capabilities";
import { brokerVersion, needSeries, privateBroker, skip, Vhost } from "../support/broker";

describe("a local broker", () => {
  it("keeps its messages, and the cookie that its cluster knows, when it restarts on the next series", async function () {
    const [from, to] = TESTED_SERIES.slice(-2);
    if (seriesOf(await brokerVersion()) !== to) skip(this, `it runs with the tests of ${to}`);
    await needSeries(this, from, to);
    const broker = await privateBroker({ series: from });
    const served = async () => (await broker.management.get(["overview"])).rabbitmq_version;
    const vhost = await (await Vhost.create({ broker })).load({ queues: [{ name: "kept" }] });
    await vhost.publish("", "kept", "before");
    await vhost.close();
    assert.equal(seriesOf(await served()), from);
    const cookie = () => readFileSync(join(broker.folder, ".erlang.cookie"), "utf8");
    const cookieBefore = cookie();

    await broker.restartOn(to);
    assert.equal(cookie(), cookieBefore);
    assert.deepEqual([seriesOf(broker.version), await served()], [to, broker.version]);
    assert.equal((await vhost.take("kept")).content.toString(), "before");
    await broker.remove();
  });
});
