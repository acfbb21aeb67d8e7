// Reads the two sources of `diff`, and pairs their vhosts.

import { dirname } from "node:path";
import { isUrl } from "../client/access";
import { findBroker } from "../client/broker-target";
import { type OpenedStack, openExport, openStack } from "../client/declared";
import { BrokerError } from "../client/management";
import { findProject } from "../client/project";
import { readDefinitions, readPermissions } from "../client/read";
import { readSourceFiles } from "../client/source-file";
import { isStackExport } from "../client/stack-export";
import { isStackFile, readStackFile, sharedFileOf, stackNameOf } from "../client/stack-file";
import type { StackName } from "../model/rabbitmq/records";
import { deployment } from "../model/change/deployment";
import { type VhostSide } from "../model/change/diff";
import type { Plain } from "../model/change/plain-overlay";
import { objectsOf, type VhostPlan } from "../model/plan/combine";
import { emptyDefinitions } from "../model/rabbitmq/definitions";
import { parseDefinitions, parsePermissions } from "../model/rabbitmq/parse-export";
import { quote } from "../model/util/text";
import { warn } from "./report";
import {
  declaredIn,
  fromExport,
  isProjectFolder,
  listVhosts,
  naming,
  type SourceOptions,
  vhostsToRead,
} from "./source";

interface Declared {
  plans: VhostPlan[];
  hint: StackName;
  shared?: ReturnType<typeof sharedFileOf>;
}

/** A stack is planned at once. The rest wait, since the other source may say which vhosts matter. */
interface Opened {
  declared?: Declared;
  read(other?: Declared): Promise<VhostSide[]>;
}

const nothingIn = (vhost: string): VhostSide => ({
  definitions: emptyDefinitions(vhost),
  permissions: [],
  declared: [],
});
const vhostOf = ({ definitions }: VhostSide | VhostPlan) => definitions.vhost;

function openDeclared(plans: VhostPlan[], plain: Plain[], known: Omit<Declared, "plans">, vhost?: string): Opened {
  const sides = declaredIn(plans, plain).map(({ definitions, plan }) => ({
    definitions,
    permissions: plan ? objectsOf(plan, "permissions") : undefined,
    declared: plan?.objects,
  }));
  const chosen = plans.filter((plan) => (vhost ?? vhostOf(plan)) === vhostOf(plan));
  return { declared: { plans: chosen, ...known }, read: () => Promise.resolve(sides) };
}

async function openStackFile(file: string, content: unknown, { vhost }: SourceOptions): Promise<Opened> {
  const { vhosts } = await naming(file, () => readStackFile(file, content));
  const hint = { project: findProject(dirname(file))?.name, name: stackNameOf(file) };
  return openDeclared(vhosts, [], { hint, shared: sharedFileOf(file, content) }, vhost);
}

/** A program may declare nothing, as before its first topology. */
async function openProgram(source: string, stack: OpenedStack, { vhost }: SourceOptions): Promise<Opened> {
  const { plan, plain, doubts, whyEmpty } = await naming(source, () => stack.declared());
  for (const line of [whyEmpty ?? [], doubts].flat()) warn(`In ${quote(source)}: ${line}`);
  return openDeclared(plan.vhosts, plain, { hint: stack.name }, vhost);
}

function openDefinitions(file: string, content: unknown, { vhost }: SourceOptions): Opened {
  function read(other?: Declared): VhostSide[] {
    // The export of one vhost may not name it.
    const [only, another] = other?.plans.map(vhostOf) ?? [];
    return fromExport(file, content, (json) => {
      const permissionsIn = parsePermissions(json);
      return parseDefinitions(json, vhost ?? (another === undefined ? only : undefined)).map((definitions) => ({
        definitions,
        permissions: permissionsIn(definitions.vhost),
      }));
    });
  }
  return { read: (other) => Promise.resolve(read(other)) };
}

async function openBroker(endpoint: string, options: SourceOptions, stack?: OpenedStack): Promise<Opened> {
  const target = await findBroker({ ...options, endpoint }, stack);
  async function read(other?: Declared): Promise<VhostSide[]> {
    const sides: VhostSide[] = [];
    for (const vhost of other?.plans.map(vhostOf) ?? (await vhostsToRead(target, options))) {
      try {
        const definitions = await readDefinitions(target.management, vhost);
        sides.push({ definitions, permissions: await readPermissions(target.management, vhost) });
      } catch (error) {
        const isToCome = other?.plans.some((plan) => vhostOf(plan) === vhost && plan.createVhost);
        if (!isToCome || !(error instanceof BrokerError) || error.fault !== "not-found") throw error;
      }
    }
    return sides;
  }
  return { read };
}

/** `stacks` are those of the sources that are projects' folders. A broker is reached as the other source's does. */
async function open(source: string, stacks: Map<string, OpenedStack>, options: SourceOptions): Promise<Opened> {
  if (isUrl(source)) return openBroker(source, options, [...stacks.values()][0]);
  const stack = stacks.get(source);
  if (stack !== undefined) return openProgram(source, stack, options);
  const content = readSourceFiles([source]);
  if (isStackExport(content)) return openProgram(source, await openExport(source, content, options), options);
  return (isStackFile(content) ? openStackFile : openDefinitions)(source, content, options);
}

/** A copy of a stack file inside its project reads today's shared file, and so would hide every edit to that. */
function refuseCopy([one, other]: (Declared | undefined)[]): void {
  if (one?.shared === undefined || one.shared.path !== other?.shared?.path) return;
  if (one.shared.isInPlace && other.shared.isInPlace) return;
  throw new Error(
    `Both stack files extend ${quote(one.shared.path)}, so an edit to that would not show. ` +
      "Put the copy outside the project, with its own copy of that file, as git worktree add does.",
  );
}

/** Before and after, for each vhost. Against a broker or an export, a stack stands for what deploying it there gives. */
export async function readPairs(sources: [string, string], options: SourceOptions): Promise<[VhostSide, VhostSide][]> {
  const folders = sources.filter((source) => !isUrl(source) && isProjectFolder(source));
  if (options.stack !== undefined && folders.length === 0 && !sources.some(isUrl)) {
    throw new Error(
      "--stack chooses a project's stack, or says how to reach a broker, and neither source is a project's folder or a URL.",
    );
  }
  const stacks = new Map(
    await Promise.all(
      folders.map(async (folder) => [folder, await openStack(options.stack, options, folder)] as const),
    ),
  );
  const [first, second] = await Promise.all([open(sources[0], stacks, options), open(sources[1], stacks, options)]);
  refuseCopy([first.declared, second.declared]);
  const [earlier, later] = await Promise.all([first.read(second.declared), second.read(first.declared)]);
  const finder = (sides: VhostSide[]) => {
    const byVhost = new Map(sides.map((side) => [vhostOf(side), side]));
    return (vhost: string) => byVhost.get(vhost) ?? nothingIn(vhost);
  };
  const [before, after] = [finder(earlier), finder(later)];
  const stack = first.declared && second.declared ? undefined : (first.declared ?? second.declared);

  const all = stack === undefined ? [...earlier, ...later] : first.declared ? earlier : later;
  const distinct = [...new Map(all.map((side) => [vhostOf(side), side])).values()];
  const vhosts = distinct.map(vhostOf).filter((name) => (options.vhost ?? name) === name);
  if (options.vhost !== undefined && vhosts.length === 0) {
    const [lacks, has] = stack ? ["The stack has no", "It has"] : ["Neither source has a", "They have"];
    throw new Error(`${lacks} vhost ${quote(options.vhost)}. ${has} ${listVhosts(distinct)}.`);
  }
  if (stack === undefined) return vhosts.sort().map((vhost) => [before(vhost), after(vhost)]);

  const existing = new Set((first.declared ? later : earlier).map(vhostOf));
  return stack.plans.map((plan) => {
    const vhost = vhostOf(plan);
    if (!existing.has(vhost) && !plan.createVhost)
      warn(`The export has no vhost ${quote(vhost)}, so it is taken to be empty.`);
    const { now, then } = deployment((first.declared ? after : before)(vhost), plan, stack.hint);
    return first.declared ? [then, now] : [now, then];
  });
}
