// Runs `pulumi up` on a declaration, kills it if asked, and notes the broker and the state on either side of it.

import { symlinkSync } from "node:fs";
import { join } from "node:path";
import type { LocalBroker } from "../../dev/local-broker";
import { CHECKOUT, freePort, run } from "../../dev/system";
import { CONFIG_NAMESPACE } from "../../model/declaration/stack-config";
import { canonicalJson, type Table } from "../../model/rabbitmq/definitions";
import { type Outcome, Project, UP } from "../project";
import { Relay } from "./relay";

export interface RunOptions {
  preview?: boolean;
  refresh?: boolean;
  /** When the broker has made this many writes, or after this long. A run that ends sooner is not killed. */
  kill?: { writes: number } | { seconds: number };
}

/** Each object as a line of text, such as `queues {"name":…}`. */
export interface Snapshot {
  broker: string[];
  state: string[];
}

export interface Run extends Outcome {
  writes: string[];
  before: Snapshot;
  after: Snapshot;
}

const SECTIONS = ["exchanges", "queues", "bindings", "policies", "permissions", "users"] as const;

/** Compiles the components into `parent`, since loading their source would slow each of many runs. Returns the module. */
export async function compilePackage(parent: string): Promise<string> {
  const folder = join(parent, "compiled");
  const options = ["-p", "tsconfig.build.json", "--outDir", folder, "--noCheck", "--declaration", "false"];
  await run(process.execPath, [require.resolve("typescript/bin/tsc"), ...options], { cwd: CHECKOUT });
  symlinkSync(join(CHECKOUT, "node_modules"), join(folder, "node_modules"));
  return join(folder, "components");
}

export class Deployer {
  private constructor(
    private readonly broker: LocalBroker,
    private readonly vhost: string,
    private readonly project: Project,
    private readonly relayPort: number,
  ) {}

  static async create(broker: LocalBroker, vhost: string, compiled: string): Promise<Deployer> {
    const port = await freePort();
    const project = await Project.create(
      join(broker.folder, vhost),
      { "package.json": "{}", "index.js": `module.exports = require(${JSON.stringify(compiled)}).declareStack();` },
      // Pulumi's programs live for seconds, and would spend a tenth of them collecting garbage.
      { ...broker.env, RABBITMQ_ENDPOINT: `http://127.0.0.1:${port}`, GOGC: "400" },
      { name: "nodejs", options: { typescript: false } },
    );
    return new Deployer(broker, vhost, project, port);
  }

  /** `betweenWrites` runs in each state that the broker passes through. */
  async up(topologies: object, options: RunOptions, betweenWrites: () => Promise<void>): Promise<Run> {
    const { preview, refresh, kill } = options;
    this.project.configure({ [`${CONFIG_NAMESPACE}:topologies`]: topologies });
    const before = await this.snapshot();
    const relay = new Relay(this.broker.endpoint, async (count) => {
      if (kill !== undefined && "writes" in kill && count === kill.writes) killNow();
      await betweenWrites();
    });
    await relay.listen(this.relayPort);

    const command = this.project.start([...(preview ? ["up", "--yes"] : UP), ...(refresh ? ["--refresh"] : [])]);
    const killNow = () => {
      relay.dropWrites();
      command.kill();
    };
    const timer = kill !== undefined && "seconds" in kill ? setTimeout(killNow, kill.seconds * 1000) : undefined;
    const outcome = await command.done.finally(() => {
      clearTimeout(timer);
      return relay.close();
    });
    // Releases the lock that the killed run held.
    if (outcome.status === null) await this.project.succeed(["cancel", "--yes"]);
    return { ...outcome, writes: relay.writes, before, after: await this.snapshot() };
  }

  private async snapshot(): Promise<Snapshot> {
    const all = await this.broker.management.get<Record<string, Table[]>>(["definitions"]);
    const isOurs = ({ vhost, name }: Table) =>
      vhost === this.vhost || (vhost === undefined && typeof name === "string" && name.startsWith(`${this.vhost}.`));
    const broker = SECTIONS.flatMap((section) =>
      (all[section] ?? []).filter(isOurs).map((object) => `${section} ${canonicalJson(object)}`),
    );
    // A secret is encrypted afresh each time that the state is saved.
    const state = this.project
      .resources()
      .map((resource) => JSON.stringify(resource, (key, value: unknown) => (key === "ciphertext" ? undefined : value)));
    return { broker: broker.sort(), state: state.sort() };
  }
}
