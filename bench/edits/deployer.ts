// Runs `pulumi up` on a declaration, kills it if asked, and notes the broker and the state on either side of it.

import { join } from "node:path";
import type { LocalBroker } from "../../dev/local-broker";
import { freePort } from "../../dev/system";
import type { TopologyConfig } from "../../model/declaration/schema";
import { CONFIG_NAMESPACE } from "../../model/declaration/stack-config";
import { canonicalJson, type Table } from "../../model/rabbitmq/definitions";
import { type Outcome, Project } from "../project";
import { type Program, sourceOf } from "./program";
import { Relay } from "./relay";

export interface RunOptions {
  preview?: boolean;
  refresh?: boolean;
  /** URNs, or patterns. */
  target?: string[];
  /** In place of `up`. */
  destroy?: boolean;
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

export class Deployer {
  private constructor(
    private readonly broker: LocalBroker,
    private readonly vhost: string,
    private readonly project: Project,
    private readonly relayPort: number,
    private readonly compiled: string,
  ) {}

  static async create(broker: LocalBroker, vhost: string, compiled: string): Promise<Deployer> {
    const port = await freePort();
    const project = await Project.create(
      join(broker.folder, vhost),
      { "package.json": "{}" },
      // Pulumi's programs live for seconds, and would spend a tenth of them collecting garbage.
      { ...broker.env, RABBITMQ_ENDPOINT: `http://127.0.0.1:${port}`, GOGC: "400" },
      { name: "nodejs", options: { typescript: false } },
    );
    return new Deployer(broker, vhost, project, port, compiled);
  }

  /** `betweenWrites` runs in each state that the broker passes through. */
  async up(
    program: Program,
    topologies: Record<string, TopologyConfig>,
    options: RunOptions,
    betweenWrites: () => Promise<void>,
  ): Promise<Run> {
    const { preview, refresh, target = [], destroy, kill } = options;
    this.project.configure({ [`${CONFIG_NAMESPACE}:topologies`]: topologies });
    this.project.write("index.js", sourceOf(program, topologies, this.compiled));
    const env = { RABBITMQ_USERNAME: `deploys-${this.vhost}`, RABBITMQ_PASSWORD: program.password };
    const { management } = this.broker;
    await management.send(
      "PUT",
      ["users", env.RABBITMQ_USERNAME],
      {},
      { password: program.password, tags: "administrator" },
    );
    await management.send(
      "PUT",
      ["permissions", this.vhost, env.RABBITMQ_USERNAME],
      {},
      { configure: ".*", write: ".*", read: ".*" },
    );
    const before = await this.snapshot();
    const relay = new Relay(this.broker.endpoint, async (count) => {
      if (kill !== undefined && "writes" in kill && count === kill.writes) killNow();
      await betweenWrites();
    });
    await relay.listen(this.relayPort);

    const flags = [
      "--yes",
      ...(preview ? [] : ["--skip-preview"]),
      ...(refresh ? ["--refresh"] : []),
      ...target.flatMap((urn) => ["--target", urn]),
    ];
    const command =
      program.form === "inline" && !destroy
        ? this.project.startNode(["index.js", JSON.stringify({ preview, refresh, target })], env)
        : this.project.start([destroy ? "destroy" : "up", ...flags], env);
    const killNow = () => {
      relay.dropWrites();
      command.kill();
    };
    const timer = kill !== undefined && "seconds" in kill ? setTimeout(killNow, kill.seconds * 1000) : undefined;
    const outcome = await command.done.finally(() => {
      clearTimeout(timer);
      return relay.close();
    });
    if (outcome.status === null) await this.project.recoverFromKill();
    return { ...outcome, writes: relay.writes, before, after: await this.snapshot() };
  }

  urns(): string[] {
    return this.project.resources().map(({ urn }) => urn as string);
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
      // Pulumi's own entries follow the config, and the program's plain resources are not held back.
      .filter(({ type, urn }) => !/^pulumi:/.test(type as string) && !/::beside/.test(urn as string))
      .map((resource) => JSON.stringify(resource, (key, value: unknown) => (key === "ciphertext" ? undefined : value)));
    return { broker: broker.sort(), state: state.sort() };
  }
}
