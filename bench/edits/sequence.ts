// One seeded sequence of edits to a stack, in a vhost of its own, under traffic that is counted at the end.

import { isDeepStrictEqual } from "node:util";
import { readDefinitions } from "../../client/read";
import type { LocalBroker } from "../../dev/local-broker";
import type { AcceptArgs } from "../../model/declaration/arguments";
import { planStack } from "../../model/plan/stack";
import { type Definitions, emptyDefinitions } from "../../model/rabbitmq/definitions";
import { DeclarationError } from "../../model/util/problems";
import type { Counts } from "../traffic";
import { Clients } from "./clients";
import { Deployer, type Run, type RunOptions } from "./deployer";
import { Dice } from "./dice";
import {
  acceptancesFor,
  changesBy,
  deletionsBy,
  differences,
  type Ending,
  endingOf,
  objectsIn,
  rulesIn,
} from "./judge";
import { EDIT_KINDS } from "./kinds";
import { firstLayout, type Layout, topologiesOf } from "./layout";
import { firstProgram, type Program, varyProgram } from "./program";

const CHANCE = {
  goingBack: 0.12,
  secondEdit: 0.25,
  preview: 0.25,
  kill: 0.2,
  killByClock: 0.25,
  givingUp: 0.4,
  program: 0.35,
  refresh: 0.15,
  target: 0.12,
  destroy: 0.08,
};

const MOST_TRIES = 4;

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
  /** The kinds of edit that it carried. None for the first run, and for those that finish or undo an edit. */
  kinds: string[];
  form: Program["form"];
  options: RunOptions;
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
  accept?: AcceptArgs[];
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
  private readonly program: Program;
  /** The state may have a password that is out of date, with which Pulumi itself cannot refresh. */
  private isPasswordNew = false;
  private secondsForARun = 0;

  constructor(
    private readonly options: SequenceOptions,
    private readonly vhost: string,
    private readonly deployer: Deployer,
    private readonly clients: Clients,
  ) {
    this.deployed = firstLayout(new Dice(String(options.seed)));
    this.program = firstProgram(new Dice(`${options.seed} program`));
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
    const happens = (name: keyof typeof CHANCE) => dice.chance(CHANCE[name]);
    const [preview, kills, byClock, givesUp] = [
      happens("preview"),
      happens("kill"),
      happens("killByClock"),
      happens("givingUp"),
    ];
    const point = dice.fraction();
    const edit = this.choose(dice);
    // A destroy gives someone else's exchange back as it was, with nothing to catch its messages.
    const hasHandedOver = this.history.some(({ exchanges }) => exchanges.some(({ args }) => args.existing));
    if (happens("destroy") && !hasHandedOver) await this.destroy(kills ? { writes: Math.ceil(point * 10) } : undefined);
    if (happens("program")) {
      const { kind, text } = varyProgram(this.program, dice);
      Object.assign(edit, { text: `${edit.text}, and ${text}`, kinds: [...edit.kinds, kind] });
      this.isPasswordNew ||= kind === "change the password";
    }
    const refresh = happens("refresh") && !this.isPasswordNew;
    const urns = this.deployer.urns();
    const target = happens("target")
      ? [dice.pick(urns), dice.pick([...urns, "**:plumbing", "**:revision", "**:binding:**"])].map(String)
      : undefined;
    const [before, after] = [objectsIn(this.plan(this.deployed)), objectsIn(this.plan(edit.layout))];
    const writes = new Set([...before, ...after]).size - before.filter((object) => after.includes(object)).length;
    // By the clock, in the second half of a run: the first is spent starting.
    const kill =
      byClock || writes === 0
        ? { seconds: this.secondsForARun * ((preview ? 1.5 : 0.5) + point / 2) }
        : { writes: Math.ceil(point * writes) };
    const { ending, isPartial } = await this.up(edit, { preview, refresh, target, ...(kills && { kill }) });
    if (!isPartial) return;

    const again = { ...edit, text: "the same again", kinds: [], mustDeploy: false };
    const back = { layout: this.deployed, text: "the edit is undone", kinds: [], mustDeploy: false };
    await this.recover(givesUp || ending === "refused" ? [back, again] : [again, back]);
  }

  /** Protection may refuse either of the two. There must be a way on, by the errors' own advice. */
  private async recover(ways: Edit[]): Promise<void> {
    for (const way of ways) {
      for (let edit = way, tries = 0; tries < MOST_TRIES; tries++) {
        const { ending, output } = await this.up(edit, {}, { isRecovery: true });
        if (ending === "green") return;
        const more = acceptancesFor(output);
        if (more.length === 0) break;
        edit = {
          ...edit,
          text: `the same, accepting ${more.map(({ name }) => name).join(", ")}`,
          accept: [...(edit.accept ?? []), ...more],
        };
      }
    }
    throw new Fault("There is no way on.");
  }

  /** Whatever it retires or refuses, the same declaration must then deploy. */
  private async destroy(kill: RunOptions["kill"]): Promise<void> {
    const same = { layout: this.deployed, kinds: [], mustDeploy: false };
    await this.up({ ...same, text: "a destroy" }, { destroy: true, kill });
    await this.up({ ...same, text: "the same declaration again", mustDeploy: true }, {}, { isRecovery: true });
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

  /** Runs `up`, and throws a `Fault` unless it ends as it may. It `isPartial` if it may have made only some of its changes. */
  private async up(
    edit: Edit,
    options: RunOptions = {},
    { isRecovery = false } = {},
  ): Promise<Run & { ending: Ending; isPartial: boolean }> {
    const topologies = topologiesOf(edit.layout, this.vhost);
    for (const topology of edit.accept ? Object.values(topologies) : []) topology.accept = edit.accept;
    this.clients.beginRun(`run ${this.runs.length + 1}`);
    const run = await this.deployer.up(this.program, topologies, options, () => this.clients.useEveryRoute());
    const ending = endingOf(run);
    this.note(edit, options, run, ending);

    const isWhole = !options.target && !options.destroy;
    // A component goes ahead of those that the program constructs later, and only its end shows which it has dropped.
    const { form, hasPlain } = this.program;
    const mayBeLate =
      !options.preview && (form === "async" || hasPlain || run.output.includes("before it removed anything"));
    const changes = ending === "refused" && isWhole && !options.refresh ? changesBy(run) : [];
    const faults = [...deletionsBy(run), ...(mayBeLate ? [] : changes)];
    if (ending === "green" && isWhole) faults.push(...differences(this.plan(edit.layout), await this.live()));
    if (ending === "refused" && edit.mustDeploy && isWhole) faults.push("It should have deployed.");
    if (ending === "failed" || (ending === "wrongly targeted" && !options.target))
      faults.push("It failed with no finding.");
    if (ending === "asks for refresh" && !isRecovery && isWhole)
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
    if (ending === "green" && isWhole) {
      this.history.push((this.deployed = edit.layout));
      this.clients.follow(edit.layout);
      this.isPasswordNew = false;
    }
    if (!options.preview && ending !== "killed")
      this.secondsForARun = Math.min(run.seconds, this.secondsForARun * 1.2 || Infinity);
    await this.clients.useEveryRoute();
    return {
      ...run,
      ending,
      isPartial: ending === "killed" || !isWhole || (ending === "refused" && run.writes.length > 0),
    };
  }

  private note({ text, kinds }: Edit, options: RunOptions, run: Run, ending: Ending): void {
    const { preview, refresh, target } = options;
    const { form } = this.program;
    this.runs.push({ kinds, form, options, ending });
    const flags = [preview && "a preview", refresh && "--refresh", target && `--target ${target.join(" ")}`].filter(
      Boolean,
    );
    const detail = {
      green: ` (deployment ${this.history.length + 1})`,
      refused: ` by ${rulesIn(run.output).join(", ")}`,
      killed: ` after ${run.writes.length} writes`,
    }[ending as string];
    const line = `  Run ${this.runs.length} (${[form, ...flags].join(", ")}): ${text}: ${ending}${detail ?? ""}`;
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
