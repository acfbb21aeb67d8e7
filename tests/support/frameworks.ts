// The services of examples/frameworks, run as they are, or without the settings that they mark as needed.

import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { findJars, findNodeModules, missingForJava } from "../../dev/find-libraries";
import { findPython } from "../../dev/find-python";
import { CHECKOUT } from "../../dev/system";
import { atExit, scratchFolder, type Vhost, waitFor } from "./broker";
import { execute, start } from "./process";

async function built(command: string, args: string[], cwd: string) {
  const { status, output } = await execute(command, args, { cwd });
  assert.equal(status, 0, output);
}

async function inNode(example, cwd) {
  symlinkSync(await findNodeModules(example), join(cwd, "node_modules"));
  await built(join(cwd, "node_modules/.bin/tsc"), [], cwd);
  return [process.execPath, "dist/main.js"];
}

const asJson = (body) => [JSON.stringify(body), { contentType: "application/json" }];

/** `prepare` gives the command. `encode` gives the body and the properties that the framework's own client sends. */
export const FRAMEWORKS = {
  spring: {
    queue: "billing",
    route: ["orders", "order.paid"],
    missing: missingForJava,
    encode: asJson,
    async prepare(example, cwd) {
      const [jars, sources] = [await findJars(example), join(cwd, "src/main/java/billing")];
      await built(
        "javac",
        ["-parameters", "-cp", jars, "-d", "classes", ...readdirSync(sources).map((name) => join(sources, name))],
        cwd,
      );
      return [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        ["classes", "src/main/resources", jars].join(delimiter),
        "billing.Billing",
      ];
    },
  },
  celery: {
    queue: "celery",
    route: ["", "celery"],
    encode: (order) => [
      JSON.stringify([[order], {}, {}]),
      {
        contentType: "application/json",
        contentEncoding: "utf-8",
        correlationId: order.id,
        headers: { lang: "py", task: "billing.charge", id: order.id },
      },
    ],
    prepare: async (example) => [
      await findPython(example),
      "-m",
      "celery",
      "-A",
      "billing",
      "worker",
      "--task-events",
      "--concurrency",
      "1",
    ],
  },
  nestjs: {
    queue: "billing",
    route: ["", "billing"],
    encode: (order) => asJson({ pattern: "order.paid", data: order }),
    prepare: inNode,
  },
  golevelup: { queue: "billing", route: ["orders", "order.paid"], encode: asJson, prepare: inNode },
};

export const DRAMATIQ = {
  folder: "tests/fixtures/dramatiq",
  queue: "default",
  route: ["", "default"],
  encode: (order) =>
    asJson({
      queue_name: "default",
      actor_name: "charge",
      args: [order],
      kwargs: {},
      options: {},
      message_id: order.id,
      message_timestamp: Date.now(),
    }),
  prepare: async (example) => [
    await findPython(example),
    "-m",
    "dramatiq",
    "billing",
    "--processes",
    "1",
    "--threads",
    "1",
  ],
};

/** A setting's line ends with this comment, or follows it. */
const NEEDED = /^(?:# needed for retry:\n.*|.* (?:\/\/|#) needed for retry)\n/gm;

export class Service {
  readonly folder = scratchFolder();
  private command: string[];
  private running;

  private constructor(private readonly framework) {}

  /** `without` chooses the settings to leave out, by their lines. */
  static async build(framework, example: string, without = /^$/) {
    const service = new Service(framework);
    const { folder } = service;
    cpSync(join(CHECKOUT, example), folder, {
      recursive: true,
      filter: (path) => !/(node_modules|target|dist)$/.test(path),
    });
    for (const file of readdirSync(folder, { recursive: true }).map((name) => join(folder, name))) {
      if (statSync(file).isFile())
        writeFileSync(
          file,
          readFileSync(file, "utf8").replace(NEEDED, (line) => (without.test(line) ? "" : line)),
        );
    }
    service.command = await framework.prepare(example, folder);
    return service;
  }

  async start(vhost: Vhost, url = vhost.broker.amqpUrl(vhost.name)) {
    const [program, ...args] = this.command;
    // In a group of its own, since a worker has children.
    this.running = start(program, args, {
      cwd: this.folder,
      env: { AMQP_URL: url, C_FORCE_ROOT: "1" },
      detached: true,
    });
    atExit(() => this.stop());
    await this.until("a consumer", () => this.consumers(vhost));
    return this;
  }

  consumers(vhost: Vhost): Promise<number> {
    const asked = vhost
      .channel()
      .then(async (channel) => [(await channel.checkQueue(this.framework.queue)).consumerCount, await channel.close()]);
    return asked.then(
      ([count]) => count,
      () => 0,
    );
  }

  async stop() {
    const { child, done } = this.running ?? {};
    if (child?.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
    await done;
  }

  get output(): string {
    return this.running.seen.output;
  }

  /** How often it has printed `attempt` or `charged` for an order. */
  count(what: string, id: string) {
    return this.output.split(`${what} ${id}\n`).length - 1;
  }

  until(what: string, probe) {
    const alive = () => (assert.equal(this.running.child.exitCode, null), probe());
    return waitFor(what, alive, 120_000).catch((error) => {
      throw new Error(`${error.message}\n${this.output.slice(-3000)}`);
    });
  }

  /** An order for anything but a book fails, until `stock` has been called. */
  order(vhost: Vhost, id: string, product = "book") {
    return vhost.publish(...this.framework.route, ...this.framework.encode({ id, product }));
  }

  stock(product: string) {
    writeFileSync(join(this.folder, "catalog.txt"), `book\n${product}\n`);
  }
}
