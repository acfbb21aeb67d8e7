import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { privateBroker } from "../support/broker";
import { LocalContainer } from "../support/container";

describe("a Broker's files and start script", () => {
  const guest = { username: "guest", password: "guest" };
  const userNames = async (container) => (await container.management().get(["users"])).map(({ name }) => name).sort();

  it("shut out every former administrator, whatever the settings say, and no other user", async () => {
    const volume = await privateBroker();
    const put = (path, body = undefined) => volume.management.send("PUT", path, {}, body);
    const former = { username: "-Zoë admin", password: "guest" };
    await put(["users", former.username], { password: former.password, tags: "administrator" });
    await put(["permissions", "/", former.username], { configure: ".*", write: ".*", read: ".*" });
    await put(["users", "colleague"], { password: "their-own", tags: "administrator" });
    await put(["users", "billing"], { password: "guest", tags: "not-an-administrator" });
    await put(["vhosts", "shop $eu"]);
    await volume.stop();

    const first = new LocalContainer(volume, {
      username: "ops",
      password: "one",
      settings: { loopback_users: "none" },
    });
    await first.start(async () => {
      for (const login of [guest, former]) assert.equal(await first.admits(login), false, login.username);
    });
    await assert.rejects(first.management(guest).get(["whoami"]), { fault: "unauthorized" });
    assert.deepEqual(await userNames(first), ["billing", "colleague", "ops"]);
    await first.stop();

    const second = await new LocalContainer(volume, { username: "ops 2é", password: "two" }).start();
    assert.deepEqual(await userNames(second), ["billing", "colleague", "ops 2é"]);
    const permissions = await second.management().get(["users", "ops 2é", "permissions"]);
    assert.deepEqual(permissions.map(({ vhost }) => vhost).sort(), ["/", "shop $eu"]);
    assert.match(await volume.control("eval", "application:get_env(rabbit, loopback_users)."), /\[<<"guest">>\]/);
    await second.stop();
  });

  it("set up an empty volume, and keep what is said of / through a restart and a new password", async () => {
    const volume = await privateBroker();
    await volume.stop();
    rmSync(join(volume.folder, "data"), { recursive: true });
    const settings = { "default_limits.vhosts.all-of-them.pattern": ".*" };

    const first = await new LocalContainer(volume, { settings }).start();
    const metadata = { description: "The shop", tags: ["eu"], default_queue_type: "quorum" };
    await first.management().send("PUT", ["vhosts", "/"], {}, metadata);
    await first.stop();
    await first.start();
    assert.deepEqual((await first.management().get(["vhosts", "/"])).metadata, metadata);
    await first.stop();

    const second = await new LocalContainer(volume, { password: "another" }).start();
    assert.equal(await second.admits(guest), false);
    assert.deepEqual((await second.management().get(["vhosts", "/"])).metadata, metadata);
    await second.stop();
  });
});
