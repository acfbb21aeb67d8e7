// One seeded sequence of edits to a stack, in a vhost of its own, under traffic that is counted at the end.

import { isDeepStrictEqual } from "node:util";
import { readDefinitions } from "../../client/read";
import type { LocalBroker } from "../../dev/local-broker";
import { planStack } from "../../model/plan/stack";
import { type Definitions, emptyDefinitions } from "../../model/rabbitmq/definitions";
import { DeclarationError } from "../../model/util/problems";
import type { Counts } from "../traffic";
import { Clients } from "./clients";
import { Deployer, type Run, type RunOptions } from "./deployer";
import { Dice } from "./dice";
import { changesBy, deletionsBy, differences, type Ending, endingOf, objectsIn, rulesIn } from "./judge";
import { EDIT_KINDS } from "./kinds";
import { firstLayout, type Layout, topologiesOf } from "./layout";

const CHANCE = { goingBack: 0.12, secondEdit: 0.25, preview: 0.25, kill: 0.2, killByClock: 0.25, givingUp: 0.4 };

export interface SequenceOptions {
  broker: LocalBroker;
  /** From `compilePackage`. */
  compiled: string;
  seed: number;
  edits: number;
  /** Gets a line for each run. */
  onRun?: (line: string) => void;
}

export interface RunRecord {
  /** The kinds of edit that it carried. None for the first run, and for those that follow a kill. */
  kinds: string[];
  preview: boolean;
  ending: Ending;
}

export interface SequenceReport {
  seed: number;
  runs: RunRecord[];
  counts: Counts;
  /** The seed, the edits, and what went wrong. */
  failure?: string;
}

interface Edit {
  layout: Layout;
  text: string;
  kinds: string[];
  mustDeploy: boolean;
}

/** Something that the product did wrong, which ends a sequence. */
class Fault extends Error {}

export async function runSequence(options: SequenceOptions): Promise<SequenceReport> {
  const { broker, compiled, seed } = options;
  const vhost = `edits-${seed}`;
  await broker.management.send("PUT", ["vhosts", vhost]);
  const deployer = await Deployer.create(broker, vhost, compiled);
  const clients = new Clients(broker, vhost);
  try {
    return await new Sequence(options, vhost, deployer, clients).run();
  } finally {
    await clients.close();
    await broker.management.send("DELETE", ["vhosts", vhost]);
  }
}

class Sequence {
  private readonly runs: RunRecord[] = [];
  private readonly log: string[] = [];
  /** Every layout that has been deployed. */
  private readonly history: Layout[] = [];
  private deployed: Layout;
  /** What killed runs meant to create. Pulumi can have lost track of any of it. */
  private readonly untracked: string[] = [];
  private secondsForARun = 0;

  constructor(
    private readonly options: SequenceOptions,
    private readonly vhost: string,
    private readonly deployer: Deployer,
    private readonly clients: Clients,
  ) {
    this.deployed = firstLayout(new Dice(String(options.seed)));
  }

  async run(): Promise<SequenceReport> {
    const { seed, edits } = this.options;
    const faults: string[] = [];
    try {
      await this.up({ layout: this.deployed, text: "the first deployment", kinds: [], mustDeploy: true });
      // Dice for each edit, so that where one kill lands does not change every later choice.
      for (let number = 1; number <= edits; number++) await this.edit(new Dice(`${seed} ${number}`));
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      faults.push(error.message);
    }

    const { counts, losses } = await this.clients.count();
    for (const [route, lost] of losses) faults.push(`Lost ${lost} of ${route}.`);
    if (counts.unexpected > 0) faults.push(`Found ${counts.unexpected} messages that nobody sent.`);
    const failure = [`The sequence with the seed ${seed} failed.`, ...this.log, ...faults].join("\n");
    return { seed, runs: this.runs, counts, ...(faults.length > 0 && { failure }) };
  }

  private async edit(dice: Dice): Promise<void> {
    const [preview, kills, byClock, givesUp] = [CHANCE.preview, CHANCE.kill, CHANCE.killByClock, CHANCE.givingUp].map(
      (probability) => dice.chance(probability),
    );
    const point = dice.fraction();
    const edit = this.choose(dice);
    const [before, after] = [objectsIn(this.plan(this.deployed)), objectsIn(this.plan(edit.layout))];
    const writes = new Set([...before, ...after]).size - before.filter((object) => after.includes(object)).length;
    // By the clock, in the second half of a run: the first is spent starting.
    const kill =
      byClock || writes === 0
        ? { seconds: this.secondsForARun * ((preview ? 1.5 : 0.5) + point / 2) }
        : { writes: Math.ceil(point * writes) };
    if ((await this.up(edit, { preview, ...(kills && { kill }) })) !== "killed") return;

    this.untracked.push(...after.filter((object) => !before.includes(object)));
    const again = { ...edit, text: "the same again", kinds: [] };
    const back = { layout: this.deployed, text: "the killed edit is undone", kinds: [], mustDeploy: false };
    const [first, second] = givesUp ? [back, again] : [again, back];
    // Protection may refuse either of the two, but never both.
    if ((await this.up(first, {}, { afterKill: true })) === "refused")
      await this.up({ ...second, mustDeploy: true }, {}, { afterKill: true });
  }

  private choose(dice: Dice): Edit {
    const earlier = dice.pick(this.history.filter((layout) => this.differs(layout, this.deployed)));
    if (dice.chance(CHANCE.goingBack) && earlier !== undefined) {
      const text = `back to deployment ${this.history.indexOf(earlier) + 1}`;
      return { layout: earlier, text, kinds: ["go back"], mustDeploy: false };
    }
    const first = this.editOnce(this.deployed, dice);
    if (!dice.chance(CHANCE.secondEdit)) return first;
    const second = this.editOnce(first.layout, dice);
    // Together they can be what neither is alone, such as a change to an object that is then no longer ours.
    const kinds = [...first.kinds, ...second.kinds];
    return { layout: second.layout, text: `${first.text}, and ${second.text}`, kinds, mustDeploy: false };
  }

  private editOnce(from: Layout, dice: Dice): Edit {
    for (;;) {
      const { name, mustDeploy, apply } = dice.pick(EDIT_KINDS);
      const layout = structuredClone(from);
      const text = apply(layout, dice);
      if (text !== undefined && this.differs(layout, from) && this.isValid(layout))
        return { layout, text, kinds: [name], mustDeploy };
    }
  }

  /** Runs `up`, and throws a `Fault` unless it ends as it may. */
  private async up(edit: Edit, options: RunOptions = {}, { afterKill = false } = {}): Promise<Ending> {
    const topologies = topologiesOf(edit.layout, this.vhost);
    this.clients.beginRun(`run ${this.runs.length + 1}`);
    const run = await this.deployer.up(topologies, options, () => this.clients.useEveryRoute());
    const ending = endingOf(run);
    this.note(edit, options, run, ending);

    const faults = deletionsBy(run);
    if (ending === "green") faults.push(...differences(this.plan(edit.layout), await this.live(), this.untracked));
    if (ending === "refused") faults.push(...changesBy(run), ...(edit.mustDeploy ? ["It should have deployed."] : []));
    if (ending === "failed") faults.push("It failed with no finding.");
    if (ending === "asks for refresh" && !afterKill)
      faults.push("It asks for a refresh, which nothing has called for.");
    if (faults.length > 0) {
      const declarations = [
        `From: ${JSON.stringify(topologiesOf(this.deployed, this.vhost))}`,
        `To: ${JSON.stringify(topologies)}`,
      ];
      throw new Fault([...declarations, ...run.writes, run.output, ...faults].join("\n"));
    }

    if (ending === "asks for refresh")
      return this.up({ ...edit, text: "the same with --refresh", mustDeploy: true }, { refresh: true });
    if (ending === "green") {
      this.history.push((this.deployed = edit.layout));
      this.clients.follow(edit.layout);
    }
    if (!options.preview && ending !== "killed")
      this.secondsForARun = Math.min(run.seconds, this.secondsForARun * 1.2 || Infinity);
    await this.clients.useEveryRoute();
    return ending;
  }

  private note({ text, kinds }: Edit, { preview = false }: RunOptions, run: Run, ending: Ending): void {
    this.runs.push({ kinds, preview, ending });
    const detail = {
      green: ` (deployment ${this.history.length + 1})`,
      refused: ` by ${rulesIn(run.output).join(", ")}`,
      killed: ` after ${run.writes.length} writes`,
    }[ending as string];
    const line = `  Run ${this.runs.length}${preview ? ", with a preview" : ""}: ${text}: ${ending}${detail ?? ""}`;
    this.log.push(line);
    this.options.onRun?.(`${line}, ${run.seconds.toFixed(1)} s`);
  }

  private plan(layout: Layout): Definitions {
    const [plan] = planStack({ topologies: topologiesOf(layout, this.vhost) }).vhosts;
    return plan?.definitions ?? emptyDefinitions(this.vhost);
  }

  private isValid(layout: Layout): boolean {
    try {
      return Boolean(this.plan(layout));
    } catch (error) {
      if (error instanceof DeclarationError) return false;
      throw error;
    }
  }

  private differs(one: Layout, other: Layout): boolean {
    return !isDeepStrictEqual(topologiesOf(one, this.vhost), topologiesOf(other, this.vhost));
  }

  private live(): Promise<Definitions> {
    return readDefinitions(this.options.broker.management, this.vhost);
  }
}
