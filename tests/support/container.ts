// A Broker's container without Docker: its files and start script, run on the data of a local broker that is stopped.

import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import amqp from "amqplib";
import { Management } from "../../client/management";
import { findRabbitmq } from "../../dev/find-rabbitmq";
import type { LocalBroker } from "../../dev/local-broker";
import { planBroker } from "../../model/declaration/broker";
import { brokerFiles, START_SCRIPT } from "../../model/declaration/broker-files";
import { atExit, waitFor } from "./broker";
import { start } from "./process";

export class LocalContainer {
  private server;
  private readonly login;

  /** Like a new container, it has only the image's own files and the uploads. */
  constructor(
    private readonly volume: LocalBroker,
    args,
    private readonly series = undefined,
  ) {
    this.login = { username: args.username ?? "guest", password: args.password ?? "guest" };
    rmSync(join(volume.folder, "ready"), { force: true });
    mkdirSync(join(volume.folder, "conf.d"), { recursive: true });
    const files = {
      "conf.d/10-defaults.conf": "loopback_users.guest = false\n",
      ...brokerFiles(planBroker(args), this.login),
    };
    for (const [name, content] of Object.entries(files)) writeFileSync(join(volume.folder, name), content);
    atExit(() => this.stop());
  }

  management(login = this.login) {
    return new Management({ endpoint: this.volume.endpoint, ...login });
  }

  connect(login = this.login) {
    return amqp.connect({ hostname: "127.0.0.1", port: this.volume.ports.amqp, ...login });
  }

  admits(login = this.login) {
    return this.connect(login).then(
      (connection) => connection.close().then(() => true),
      () => false,
    );
  }

  /** `meanwhile` is called again and again during the boot. */
  async start(meanwhile = async () => {}) {
    const env = this.volume.environment();
    if (this.series) env.PATH = `${(await findRabbitmq(this.series)).bin}:${env.PATH}`;
    const { folder } = this.volume;
    this.server = start("bash", [join(folder, START_SCRIPT), "rabbitmq-server"], { env, cwd: folder });
    await waitFor(
      "the container to serve",
      async () => {
        if (this.server.child.exitCode !== null) throw new Error(this.server.seen.output);
        await meanwhile();
        if (!existsSync(join(folder, "ready")) || !(await this.admits())) return false;
        // The listeners open just before the boot ends, and until then this fails.
        return this.management()
          .get(["overview"])
          .then(Boolean, () => false);
      },
      300_000,
    );
    return this;
  }

  async stop() {
    this.server?.child.kill();
    await this.server?.done;
  }
}
