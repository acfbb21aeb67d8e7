import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { localPlugin, releasedPlugin } from "../../components/internal/delayed-plugin";
import { scratchFolder } from "../support/broker";

describe("the delayed-message plugin's file", () => {
  const content = "PK a plugin";
  let server, release, requests;

  beforeEach(async () => {
    requests = 0;
    server = createServer((request, response) => {
      requests++;
      response.writeHead(request.url === "/" ? 200 : 404).end(content);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const sha256 = createHash("sha256").update(content).digest("hex");
    release = {
      url: `http://127.0.0.1:${server.address().port}/`,
      sha256,
      copy: join(scratchFolder(), "cache", "plugin.ez"),
    };
  });
  afterEach(() => server.close());

  it("is downloaded once", async () => {
    for (let run = 0; run < 2; run++) assert.equal((await releasedPlugin(release)).toString(), content);
    assert.equal(requests, 1);
  });

  it("is used even where no copy can be kept", async () => {
    const file = join(scratchFolder(), "not-a-folder");
    writeFileSync(file, "");
    assert.equal((await releasedPlugin({ ...release, copy: join(file, "plugin.ez") })).toString(), content);
  });

  it("is refused, and not kept, when its checksum differs", async () => {
    await assert.rejects(releasedPlugin({ ...release, sha256: "0".repeat(64) }), /has the SHA-256 \w{64}, not 0{64}/);
    assert.ok(!existsSync(release.copy));
  });

  it("says what to do when it cannot be had", async () => {
    await assert.rejects(releasedPlugin({ ...release, url: `${release.url}gone` }), /HTTP 404. Download it yourself/);
    await assert.rejects(localPlugin(__filename), /is not a plugin/);
    await assert.rejects(localPlugin(release.copy), /Cannot read/);
  });
});
