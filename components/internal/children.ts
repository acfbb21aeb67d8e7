// The children that a plan itself decides. Each is constructed when it is first needed, which is usually once the check has
// passed: its options are then plain values, and the engine works on the first children while the rest are constructed.

import { setImmediate as nextTurn } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { logicalName, objectKey } from "../../model/change/logical-names";
import type { PlannedObject } from "../../model/plan/planner";
import { awaitingRecord, recordBinding } from "../../model/rabbitmq/records";
import { cached } from "../../model/util/collections";
import { known } from "./inputs";
import type { Verdict } from "./judge";
import { aliasTo, type LateChildren } from "./late-children";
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
import type { NameOf } from "./scope";
import { withoutStackTraces } from "./stack-traces";

const CHILDREN_PER_TURN = 25;

/** A component whose children are being declared. */
export interface Declaring extends Prepared<unknown> {
  parent: pulumi.ComponentResource;
  /** Every child waits for this, so none is touched until the run has been checked. */
  passed: Promise<Verdict | undefined>;
  /** What everything in the vhost waits for. */
  ready: Promise<pulumi.Resource[]>;
  late: Promise<LateChildren>;
}

/** Permissions are late children. */
type Planned = Exclude<PlannedObject, { kind: "permissions" }>;
type Child = pulumi.CustomResource & { name?: pulumi.Output<string> };

/** What the children's options are made from. */
interface Clearance {
  verdict: Verdict | undefined;
  first: pulumi.Resource[];
  /** The URN in the state that each carries on, in whichever component that is, unless it is the child's own. */
  aliases: Map<Planned, string>;
}

export class Children {
  /** Resolves once every child is constructed. */
  readonly all: Promise<Map<PlannedObject, pulumi.CustomResource>>;
  private readonly planned: Set<Planned>;
  private readonly constructed = new Map<PlannedObject, Child>();
  private readonly nameOf: NameOf;
  private readonly cleared: Promise<Clearance>;
  private clearance?: Clearance;
  private byKind?: Resources;

  constructor(private readonly declaring: Declaring) {
    const { plan, scope, passed, hasDependencies } = declaring;
    this.planned = new Set(plan.objects.filter((planned) => planned.kind !== "permissions"));
    this.nameOf = scope.namesFromNow();
    for (const planned of this.planned) {
      scope.publish(planned, declaring.vhost, () => this.child(planned).name);
      if (!hasDependencies) scope.children.set(planned, () => this.child(planned));
    }
    this.cleared = passed.then((verdict) => this.clear(verdict));
    this.all = this.cleared.then(() => this.constructInTurns());
  }

  /** Constructs at once those that are still to come. */
  get resources(): Resources {
    const ofKind = (kind: Planned["kind"]) => [...this.planned].filter((planned) => planned.kind === kind);
    const byName = (kind: "exchange" | "queue" | "policy" | "user") =>
      Object.fromEntries(
        ofKind(kind).map((planned) => [(planned.object as { name: string }).name, this.child(planned)]),
      );
    return (this.byKind ??= {
      exchanges: byName("exchange"),
      queues: byName("queue"),
      policies: byName("policy"),
      users: byName("user"),
      bindings: ofKind("binding").map((planned) => this.child(planned)),
    } as Resources);
  }

  /** The stored resources are claimed before the first `await`, ahead of the late children, which let go of the rest. */
  private async clear(verdict: Verdict | undefined): Promise<Clearance> {
    const { name, part, parent, ready } = this.declaring;
    const stored = verdict?.transition.succession.resources.get(part);
    const claimed = [...this.planned].flatMap((planned) => {
      const child = stored?.get(objectKey(planned));
      return child && aliasTo(child) === child.urn ? [{ planned, child }] : [];
    });
    const [first, parentUrn] = await Promise.all([ready, known(parent.urn)]);
    const parentType = parentUrn?.slice(0, -`::${name}`.length);
    const moved = claimed.filter(
      ({ planned, child }) => child.urn !== `${parentType}$${child.type}::${logicalName(name, objectKey(planned))}`,
    );
    const aliases = new Map(moved.map(({ planned, child }) => [planned, child.urn]));
    return (this.clearance = { verdict, first, aliases });
  }

  private async constructInTurns(): Promise<Map<PlannedObject, pulumi.CustomResource>> {
    for (const [index, planned] of [...this.planned].entries()) {
      if (index > 0 && index % CHILDREN_PER_TURN === 0) await nextTurn();
      this.child(planned);
    }
    return this.constructed;
  }

  private child(planned: Planned): Child {
    return cached(this.constructed, planned, () => {
      const { name, vhost, parent } = this.declaring;
      const opts = { parent, ...this.checkedOptions(planned), ...removalOptions(planned) };
      if (this.clearance?.verdict?.transition.plain.has(planned.identity)) opts.retainOnDelete = true;
      const placing = { name: logicalName(name, objectKey(planned)), vhost, opts };
      return withoutStackTraces(() => this.construct(planned, placing));
    });
  }

  private checkedOptions(planned: Planned): pulumi.CustomResourceOptions {
    const { clearance, cleared } = this;
    if (clearance !== undefined) {
      const alias = clearance.aliases.get(planned);
      return { dependsOn: this.awaitedBy(planned, clearance), aliases: alias === undefined ? [] : [alias] };
    }
    // The empty alias names the resource itself.
    const alias = cleared.then(
      ({ aliases }) => aliases.get(planned) ?? {},
      () => ({}),
    );
    const dependsOn = cleared.then((all) => this.awaitedBy(planned, all));
    return { dependsOn, aliases: [alias] };
  }

  private awaitedBy(planned: Planned, { verdict, first }: Clearance): pulumi.Resource[] {
    const { children } = this.declaring.scope;
    const earlier = [...(planned.after ?? []), ...(verdict?.transition.order.alsoWaitsFor(planned) ?? [])];
    const isOwn = (one: PlannedObject): one is Planned => this.planned.has(one as Planned);
    return [...first, ...earlier.flatMap((one) => (isOwn(one) ? this.child(one) : (children.get(one)?.() ?? [])))];
  }

  private construct(planned: Planned, placing: Placing): Child {
    const { passed, passwords } = this.declaring;
    switch (planned.kind) {
      case "exchange":
        return newExchange(placing, planned.object);
      case "queue":
        return newQueue(placing, planned.object);
      case "policy": {
        const deployed = (verdict?: Verdict) => (verdict?.transition.asDeployed(planned) ?? planned).object.definition;
        return newPolicy(placing, planned.object, planned.attaches && passed.then(deployed, () => deployed()));
      }
      case "user":
        return newUser(placing, planned.object, passwords?.get(planned.object.name));
      case "binding":
        return this.constructBinding(planned, placing);
    }
  }

  private constructBinding({ object: binding, identity }: Planned & { kind: "binding" }, placing: Placing): Child {
    const { plan, passed, late } = this.declaring;
    const { source, destination, destinationType } = binding;
    // The ends are their resources' outputs: only then does Pulumi restore a binding whose end it replaces.
    const inputs = {
      ...bindingInputs(binding),
      source: this.nameOf("exchange", source),
      destination: this.nameOf(destinationType, destination),
    };
    if (!plan.definitions.references.some(({ kind, name }) => kind === "exchange" && name === source))
      return newBinding(placing, inputs);

    // The resource may be constructed by the time that its source is found missing, so until that exists it is a record.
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
}
