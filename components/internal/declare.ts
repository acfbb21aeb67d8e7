// Declares a plan as a component's children.

import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { guardedGroup, guardKey, logicalName, VHOST_KEY } from "../../model/change/logical-names";
import { noteFor } from "../../model/change/note";
import { GUARD_TYPE, type Note, type StoredChild } from "../../model/change/state";
import type { Succession } from "../../model/change/succession";
import { groupBy } from "../../model/util/collections";
import { brokerCheck } from "./broker-check";
import { Children, type Declaring } from "./children";
import { withJoinedDebugLines } from "./debug-lines";
import { beginRun, endRun } from "./direct-changes";
import { known } from "./inputs";
import type { Verdict } from "./judge";
import { aliasTo, declareLate } from "./late-children";
import { guardAgainstDrops } from "./plain-dropped";
import type { Prepared } from "./prepare";
import { type Resources, VHOST_SETTINGS } from "./resources";
import { currentRun, noteComponent, standsFor } from "./scope";
import { withoutPromiseTraces, withoutStackTraces } from "./stack-traces";

/** These resolve only once every child exists, so that whatever uses them waits. */
export interface Declared<Outputs> {
  outputs: pulumi.Output<Outputs>;
  vhost: pulumi.Output<string>;
  note: pulumi.Output<Note | undefined>;
  /** For a name that a component may not have. */
  later: (name: string | undefined) => pulumi.Output<string> | undefined;
}

// Not fields of the components, since Pulumi would publish those as outputs in other languages.
const childrenByComponent = new WeakMap<pulumi.Resource, { children: Children; registered: Promise<unknown> }>();

export function resourcesOf(component: pulumi.Resource): Resources {
  const none = { exchanges: {}, queues: {}, policies: {}, users: {}, bindings: [] };
  return childrenByComponent.get(component)?.children.resources ?? none;
}

/**
 * For a component's `initialize`, which whatever depends on the component waits for before it looks at the children.
 * It waits for the guards too: under `--target`, the engine can write its state out of order if a guard and another
 * resource that both depended on a removed child are registered at once. It can be called before `declare`, from within `super`.
 */
export async function childrenDeclared(component: pulumi.Resource): Promise<void> {
  await Promise.resolve();
  await childrenByComponent.get(component)?.registered;
}

export function declare<Outputs>(parent: pulumi.ComponentResource, prepared: Prepared<Outputs>): Declared<Outputs> {
  const { name, plan, scope, vhost, part } = prepared;
  noteComponent(parent, name);
  const passed = brokerCheck(parent, prepared).then(async (verdict) => {
    if (verdict !== undefined) await guardAgainstDrops(prepared, verdict);
    await beginRun(part, verdict);
    return verdict;
  });
  prepared.registerAfter(passed);

  if (plan.createVhost && scope.createdVhost === undefined) {
    // Never deleted: that would take with it all that other stacks and applications keep there.
    const opts = {
      parent,
      dependsOn: passed.then(() => []),
      aliases: aliasesFor(passed, ({ children }) => children.find(({ key }) => key === VHOST_KEY)),
      protect: false,
      retainOnDelete: true,
      ignoreChanges: VHOST_SETTINGS,
    };
    scope.createdVhost = new rabbitmq.VHost(logicalName(name, VHOST_KEY), { name: vhost }, opts);
  }
  // By then a later component has been constructed too, and it may be the one that creates the vhost.
  const ready = passed.then(() => (scope.createdVhost ? [scope.createdVhost] : []));
  const late = Promise.all([passed, ready]).then(([verdict, first]) =>
    withoutStackTraces(() => declareLate(parent, prepared, verdict, first)),
  );

  const declaring = { ...prepared, parent, passed, ready, late };
  const children = new Children(declaring);
  const guards = withoutStackTraces(() => declareGuards(declaring, children));
  const registered = Promise.all([children.all, late]).then(() => known(guards.map(({ urn }) => urn)));
  childrenByComponent.set(parent, { children, registered });

  async function finish(): Promise<Note | undefined> {
    const [verdict, { others, releasedKeys }] = await Promise.all([passed, late]);
    await known([...guards, ...others].map(({ urn }) => urn));
    if (verdict === undefined) return undefined;
    await endRun(part, verdict, await children.all);
    return noteFor(verdict.transition, part, releasedKeys);
  }
  const ending = withJoinedDebugLines(withoutPromiseTraces(finish()));
  currentRun().endings.push(ending);
  const note = pulumi.output(ending);
  // The URNs make whatever uses an output depend on the children.
  const exist = pulumi.all<unknown>([note, ...guards.map((guard) => guard.urn)]);
  return {
    outputs: exist.apply(() => plan.outputs),
    vhost: standsFor(
      exist.apply(() => pulumi.output(vhost)),
      vhost,
    ),
    note,
    later: (value) => (value === undefined ? undefined : exist.apply(() => value)),
  };
}

/**
 * A guard depends on all of its group, so Pulumi must delete it first; being protected, it stops the run there.
 * Without one, a destroy that skips its preview deletes a queue's bindings before it is refused the queue.
 */
function declareGuards({ parent, name, plan, part, passed, late }: Declaring, children: Children): pulumi.Resource[] {
  const guarded = guardedGroup(plan);
  const declared = Promise.all([children.all, late]);
  return [...groupBy(plan.objects, ({ group }) => guarded(group))].map(([group, members]) => {
    const dependsOn = declared.then(([all, { byGroup, records }]) => [
      ...(records ? [records] : []),
      ...members.flatMap((planned) => all.get(planned) ?? []),
      ...[...new Set(members.map((planned) => planned.group))].flatMap((one) => byGroup.get(one) ?? []),
    ]);
    const key = guardKey(group);
    const aliases = aliasesFor(passed, ({ resources }) => resources.get(part)?.get(key));
    const opts = { parent, dependsOn, aliases, protect: group.protect };
    return new pulumi.ComponentResource(GUARD_TYPE, logicalName(name, key), {}, opts);
  });
}

function aliasesFor(passed: Declaring["passed"], stored: (succession: Succession) => StoredChild | undefined) {
  const alias = (verdict?: Verdict) => aliasTo(verdict && stored(verdict.transition.succession));
  return [passed.then(alias, () => alias())];
}
