// Declares a plan as a component's children.

import { setImmediate as nextTurn } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { guardedGroup, guardKey, logicalName, objectKey, VHOST_KEY } from "../../model/change/logical-names";
import { noteFor } from "../../model/change/note";
import { GUARD_TYPE, type Note } from "../../model/change/state";
import type { PlannedObject } from "../../model/plan/planner";
import type { Binding } from "../../model/rabbitmq/definitions";
import { awaitingRecord, recordBinding } from "../../model/rabbitmq/records";
import { groupBy } from "../../model/util/collections";
import { brokerCheck } from "./broker-check";
import { withJoinedDebugLines } from "./debug-lines";
import { beginRun, endRun } from "./direct-changes";
import { known } from "./inputs";
import type { Verdict } from "./judge";
import { aliasTo, declareLate, type LateChildren } from "./late-children";
import type { Prepared } from "./prepare";
import {
  bindingInputs,
  newBinding,
  newExchange,
  newPolicy,
  newQueue,
  newUser,
  type Placing,
  removalOptions,
  type Resources,
} from "./resources";
import { withoutPromiseTraces, withoutStackTraces } from "./stack-traces";

/** These resolve only once every child exists, so that whatever uses them waits. */
export interface Declared<Outputs> {
  outputs: pulumi.Output<Outputs>;
  vhost: pulumi.Output<string>;
  note: pulumi.Output<Note | undefined>;
  /** For a name that a component may not have. */
  later: (name: string | undefined) => pulumi.Output<string> | undefined;
}

/** A component whose children are being declared. */
interface Declaring extends Prepared<unknown> {
  parent: pulumi.ComponentResource;
  /** Every child waits for this, so none is touched until the run has been checked. */
  passed: Promise<Verdict | undefined>;
  /** What everything in the vhost waits for. */
  ready: Promise<pulumi.Resource[]>;
  late: Promise<LateChildren>;
}

type Children = Map<PlannedObject, pulumi.CustomResource>;

/** From 3.4 the provider manages these too, and would erase whatever someone else has set. */
const VHOST_SETTINGS = ["description", "defaultQueueType", "tracing", "maxConnections", "maxQueues"];

/** Released all at once, the children would keep the program busy for seconds before the engine heard of the first. */
const CHILDREN_PER_TURN = 50;

// Not fields of the components, since Pulumi would publish those as outputs in other languages.
const resourcesByComponent = new WeakMap<pulumi.Resource, Resources>();
const lateByComponent = new WeakMap<pulumi.Resource, Promise<unknown>>();

export function resourcesOf(component: pulumi.Resource): Resources {
  return resourcesByComponent.get(component) ?? { exchanges: {}, queues: {}, policies: {}, users: {}, bindings: [] };
}

/** It can be called before `declare`, from within `super`. */
export async function childrenDeclared(component: pulumi.Resource): Promise<void> {
  await Promise.resolve();
  await lateByComponent.get(component);
}

export function declare<Outputs>(parent: pulumi.ComponentResource, prepared: Prepared<Outputs>): Declared<Outputs> {
  const { name, plan, scope, vhost, part } = prepared;
  const passed = brokerCheck(parent, prepared).then(async (verdict) => (await beginRun(part, verdict), verdict));
  prepared.registerAfter(passed);

  if (plan.createVhost && scope.createdVhost === undefined) {
    const stored = ({ transition }: Verdict) => transition.succession.children.find(({ key }) => key === VHOST_KEY);
    // Never deleted: that would take with it all that other stacks and applications keep there.
    const opts = {
      parent,
      dependsOn: passed.then(() => []),
      aliases: [
        passed.then(
          (verdict) => aliasTo(verdict && stored(verdict)),
          () => ({}),
        ),
      ],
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
  lateByComponent.set(parent, late);

  const declaring = { ...prepared, parent, passed, ready, late };
  const children = withoutStackTraces(() => declareObjects(declaring));
  const guards = withoutStackTraces(() => declareGuards(declaring, children));

  async function finish(): Promise<Note | undefined> {
    const [verdict, { others, releasedKeys }] = await Promise.all([passed, late]);
    await known([...guards, ...others].map(({ urn }) => urn));
    if (verdict === undefined) return undefined;
    await endRun(part, verdict, children);
    return noteFor(verdict.transition, part, releasedKeys);
  }
  const note = pulumi.output(withJoinedDebugLines(withoutPromiseTraces(finish())));
  // The URNs make whatever uses an output depend on the children.
  const exist = pulumi.all<unknown>([note, ...guards.map((guard) => guard.urn)]);
  return {
    outputs: exist.apply(() => plan.outputs),
    vhost: exist.apply(() => pulumi.output(vhost)),
    note,
    later: (value) => (value === undefined ? undefined : exist.apply(() => value)),
  };
}

/** A child carries on the resource that the state has for it, in whichever component that is. */
function aliasesFor({ passed, part }: Declaring, key: string): Promise<string | pulumi.Alias>[] {
  const stored = (verdict?: Verdict) => verdict?.transition.succession.resources.get(part)?.get(key);
  return [
    passed.then(
      (verdict) => aliasTo(stored(verdict)),
      () => ({}),
    ),
  ];
}

function declareBinding(
  { scope, plan, passed, late }: Declaring,
  placing: Placing,
  binding: Binding,
  identity: string,
): rabbitmq.Binding {
  const { source, destination, destinationType } = binding;
  // The ends are their resources' outputs: only then does Pulumi restore a binding whose end it replaces.
  const inputs = {
    ...bindingInputs(binding),
    source: scope.nameOf("exchange", source),
    destination: scope.nameOf(destinationType, destination),
  };
  if (!plan.definitions.references.some(({ kind, name }) => kind === "exchange" && name === source))
    return newBinding(placing, inputs);

  // The resource cannot be withdrawn by the time that its source is found missing, so until then it is a record.
  const chosen = Promise.all([passed, late]).then(([verdict, { records }]) => {
    if (records === undefined || !verdict?.transition.awaits(binding)) return inputs;
    const record = awaitingRecord(verdict.transition.owners.stack, source, identity);
    return { ...bindingInputs(recordBinding(record)), source: records.name, destination: records.name };
  });
  const input = (key: keyof typeof inputs) => pulumi.output(chosen.then((all) => all[key])) as pulumi.Output<string>;
  return newBinding(placing, {
    source: input("source"),
    destination: input("destination"),
    destinationType: input("destinationType"),
    routingKey: input("routingKey"),
    argumentsJson: input("argumentsJson"),
  });
}

function declareObjects(declaring: Declaring): Children {
  const { parent, name, plan, scope, passwords, vhost, passed, ready, hasDependencies } = declaring;
  const resources = resourcesOf(parent);
  resourcesByComponent.set(parent, resources);

  function create(planned: Exclude<PlannedObject, { kind: "permissions" }>, placing: Placing): pulumi.CustomResource {
    function named<T extends pulumi.CustomResource & { name: pulumi.Output<string> }>(resource: T): T {
      scope.publish(planned, resource.name);
      return resource;
    }
    switch (planned.kind) {
      case "exchange":
        return (resources.exchanges[planned.object.name] = named(newExchange(placing, planned.object)));
      case "queue":
        return (resources.queues[planned.object.name] = named(newQueue(placing, planned.object)));
      case "policy": {
        const deployed = (verdict?: Verdict) => (verdict?.transition.asDeployed(planned) ?? planned).object.definition;
        const keys = planned.attaches && passed.then(deployed, () => deployed());
        return (resources.policies[planned.object.name] = newPolicy(placing, planned.object, keys));
      }
      case "user":
        return (resources.users[planned.object.name] = named(
          newUser(placing, planned.object, passwords?.get(planned.object.name)),
        ));
      case "binding": {
        const binding = declareBinding(declaring, placing, planned.object, planned.identity);
        resources.bindings.push(binding);
        return binding;
      }
    }
  }

  const children: Children = new Map();
  let begun = Promise.all([passed, ready]);
  for (const planned of plan.objects) {
    if (planned.kind === "permissions") continue;
    if ((children.size + 1) % CHILDREN_PER_TURN === 0) begun = begun.then((checked) => nextTurn(checked));
    const waitsFor = begun.then(([verdict, first]) => {
      const earlier = [...(planned.after ?? []), ...(verdict?.transition.order.alsoWaitsFor(planned) ?? [])];
      return [...first, ...earlier.flatMap((one) => children.get(one) ?? scope.children.get(one) ?? [])];
    });
    // The SDK flattens a list as it is, whereas it would make three outputs of a bare promise, for every child.
    const dependsOn = [waitsFor as Promise<unknown> as Promise<pulumi.Resource>];
    const key = objectKey(planned);
    const opts = { parent, dependsOn, aliases: aliasesFor(declaring, key), ...removalOptions(planned) };
    const child = create(planned, { name: logicalName(name, key), vhost, opts });
    children.set(planned, child);
    if (!hasDependencies) scope.children.set(planned, child);
  }
  return children;
}

/**
 * A guard depends on all of its group, so Pulumi must delete it first; being protected, it stops the run there.
 * Without one, a destroy that skips its preview deletes a queue's bindings before it is refused the queue.
 */
function declareGuards(declaring: Declaring, children: Children): pulumi.Resource[] {
  const { parent, name, plan, late } = declaring;
  const guarded = guardedGroup(plan);
  return [...groupBy(plan.objects, ({ group }) => guarded(group))].map(([group, members]) => {
    const dependsOn = late.then(({ byGroup, records }) => [
      ...(records ? [records] : []),
      ...members.flatMap((planned) => children.get(planned) ?? []),
      ...[...new Set(members.map((planned) => planned.group))].flatMap((one) => byGroup.get(one) ?? []),
    ]);
    const key = guardKey(group);
    const opts = { parent, dependsOn, aliases: aliasesFor(declaring, key), protect: group.protect };
    return new pulumi.ComponentResource(GUARD_TYPE, logicalName(name, key), {}, opts);
  });
}
