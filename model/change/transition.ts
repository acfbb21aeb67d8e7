// One run in one vhost. Before is the broker, owned is the state, and after is before, less what is owned and no
// longer planned, plus the plans.

import { type Finding, reviewSource } from "../check";
import type { BrokerFacts } from "../check/broker-facts";
import type { RunFacts } from "../check/run-facts";
import type { VhostPlan } from "../plan/combine";
import { type Content, identityOfBinding, type PlannedObject, type ProtectionGroup } from "../plan/planner";
import { type Binding, canonicalJson, type Definitions } from "../rabbitmq/definitions";
import { recordBinding, stackOfExchange, type StackRecord } from "../rabbitmq/records";
import { type RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";
import { cached, groupBy } from "../util/collections";
import { asDeployed } from "./carried-keys";
import { type Departure, departures } from "./departures";
import { Owners } from "./owners";
import { objectKey, RECORDS_KEY, releasedKey } from "./logical-names";
import { isIn, type PlainResource } from "./plain-resources";
import { Order } from "./order";
import { type Forwarding, forwardingsToEnd, type Replacement, replacementsIn, withForwarding } from "./replacement";
import { afterRun } from "./run";
import { runFacts } from "./run-facts";
import { staleRoutes } from "./stale-routes";
import { type Part, type Succession, succession, type VhostRun } from "./succession";

export interface Situation extends VhostRun {
  /** As `organization/project/stack`. */
  stack: string;
  /** The parts' plans, combined. */
  plan: VhostPlan;
  plain: PlainResource[];
  broker?: BrokerFacts;
}

const conditionOf = ({ source, routingKey, arguments: table }: Binding) => canonicalJson([source, routingKey, table]);

export class Transition {
  readonly succession: Succession;
  readonly owners: Owners;
  /** With the rights that other stacks give the same users, and the keys that policies carry on. */
  readonly plan: VhostPlan;
  readonly departures: Departure[];
  readonly before?: VhostIndex;
  readonly after: Definitions;
  readonly order: Order;
  /** Of the queues that are on the broker, those that the plan replaces. */
  readonly replacements: Replacement[];
  /** Queues that were replaced, and that the plan uses again. */
  readonly resumed: Forwarding[];
  /** By identity, the plain resources of this vhost. What they hold is never ours to delete. */
  readonly plain: Map<string, PlainResource>;
  readonly facts: RunFacts;
  private readonly deployed: Map<PlannedObject, PlannedObject>;
  private readonly stale: Binding[];
  private readonly records: Map<ProtectionGroup, StackRecord>;

  constructor(readonly situation: Situation) {
    const { stack, vhost, plan, broker } = situation;
    const live = broker?.definitions;
    this.succession = succession(situation);
    this.plain = new Map(situation.plain.filter((one) => isIn(vhost, one)).map((one) => [one.identity, one]));
    const { children, resources } = this.succession;

    const formerNames = children.flatMap(({ key, content }) =>
      key === RECORDS_KEY && content?.kind === "exchange" ? (stackOfExchange(content.object.name) ?? []) : [],
    );
    this.owners = new Owners(stack, formerNames, live?.records ?? []);
    this.records = this.owners.recordsFor(plan);

    const declared = new Set(plan.objects.map(({ identity }) => identity));
    this.departures = departures(this.succession, plan, declared, this.owners, [...this.plain.keys()]);
    this.stale = live ? staleRoutes(live, plan) : [];

    const replaced = [...resources.values()].flatMap((matched) => [...matched.values()]);
    const deleted = this.departures.filter(({ fate }) => fate === "delete").map(({ child }) => child);
    const going = new Set([
      ...[...replaced, ...deleted].flatMap(({ identity }) => (identity && !declared.has(identity) ? identity : [])),
      ...this.stale.map(identityOfBinding),
    ]);
    this.before = live && new VhostIndex(live);
    const isSeenTo = (identity: string) => going.has(identity) || this.owners.otherOwner(identity) !== undefined;
    this.replacements = this.before ? replacementsIn(this.before, plan, isSeenTo) : [];
    this.resumed = this.before ? forwardingsToEnd(this.before, plan) : [];
    this.after = live ? afterRun(withForwarding(live, this.replacements, this.resumed), plan, going) : plan.definitions;
    const withRights = { ...plan, objects: plan.objects.map((planned) => this.withOthersRights(planned)) };
    this.plan = asDeployed(withRights, this.after);
    this.deployed = new Map(plan.objects.map((planned, at) => [planned, this.plan.objects[at] ?? planned]));
    this.order = new Order(plan, new VhostIndex(this.after), this.before);
    this.facts = runFacts(this);
  }

  review(readFailure?: string): Finding[] {
    const { after: definitions, plan, facts: run } = this;
    return reviewSource({ definitions, plan, broker: this.situation.broker, run, readFailure }).findings;
  }

  /** A planned object as the run deploys it. */
  asDeployed<Planned extends PlannedObject>(planned: Planned): Planned {
    return (this.deployed.get(planned) ?? planned) as Planned;
  }

  /**
   * A client that deletes its queue and declares it again takes our bindings with it, and Pulumi would go on believing
   * in them. Until they are back, its retries are held in their wait queues.
   */
  bindingsToRestore(part: Part): Binding[] {
    const { before } = this;
    const stored = this.succession.resources.get(part);
    const held = new Map<RoutingNode, Set<string>>();
    return part.plan.objects.flatMap((planned) => {
      const queue = planned.kind === "binding" ? before?.destinationOf(planned.object) : undefined;
      if (planned.kind !== "binding" || queue?.kind !== "queue" || queue.marker !== undefined) return [];
      const isHeld = cached(held, queue, () => new Set(queue.incoming.map(identityOfBinding))).has(planned.identity);
      const isStored = stored?.get(objectKey(planned))?.identity === planned.identity;
      return isStored && !isHeld && before?.exchanges.has(planned.object.source) ? planned.object : [];
    });
  }

  /** The queues whose parking this part ends. Each drops the dead letters that it still holds. */
  endsParkingOf(part: Part): RoutingNode[] {
    const going = new Set(
      this.departures.flatMap(({ host, fate, child }) => (host === part && fate === "delete" ? child.identity : [])),
    );
    if (going.size === 0 || this.before === undefined) return [];
    const after = new VhostIndex(this.after);
    return [...this.before.queues.values()].filter(
      (queue) =>
        queue.isAtLeastOnce && going.has(`policy ${queue.fallback.policy?.name}`) && !after.find(queue)?.isAtLeastOnce,
    );
  }

  /** Whether a binding has no source to be made from yet. */
  awaits({ source }: Binding): boolean {
    const isReferred = this.after.references.some(({ kind, name }) => kind === "exchange" && name === source);
    return isReferred && this.before !== undefined;
  }

  /**
   * The stale routes that go before anything is created: those that Pulumi does not know, and those that it would
   * leave beside their successors. Meanwhile a message falls through to the next exchange, and is kept.
   */
  routesToRemoveFirst({ plan }: Part): Binding[] {
    if (this.stale.length === 0) return [];
    const sources = new Set(plan.definitions.exchanges.map(({ name }) => name));
    const stored = new Map(
      this.succession.children.filter(({ isReleased }) => !isReleased).map(({ identity, key }) => [identity, key]),
    );
    const successors = groupBy(plan.objects, (planned) => planned.kind === "binding" && conditionOf(planned.object));
    return this.stale.filter((route) => {
      const key = stored.get(identityOfBinding(route));
      const isDoubled = successors.get(conditionOf(route))?.some((planned) => objectKey(planned) !== key);
      return sources.has(route.source) && (key === undefined || isDoubled);
    });
  }

  /** What this part declares once more, to let go of it, by the key that it then has. */
  releases(part: Part): Map<string, Departure> {
    const own = this.succession.own.get(part);
    const taken = new Set([...(own?.children.keys() ?? []), ...(own?.note?.released ?? [])]);
    const releases = new Map<string, Departure>();
    for (const departure of this.departures.filter(({ host, needsRelease }) => host === part && needsRelease)) {
      const { key, releasedAs, component } = departure.child;
      const next = component === own && releasedAs !== undefined ? releasedAs : releasedKey(key, taken);
      taken.add(next);
      releases.set(next, departure);
    }
    return releases;
  }

  /** What Pulumi is kept from deleting, and so the run deletes itself once everything else is in place. */
  objectsToRemoveLast(part: Part): Content[] {
    const going = this.departures.filter(
      ({ host, fate, needsRelease }) => host === part && fate === "delete" && needsRelease,
    );
    return going.flatMap(({ child }) => child.content ?? []);
  }

  /** One record for each group that this part owns, and one for each unit that it retires. */
  recordsToKeep(part: Part): StackRecord[] {
    const groups = new Set(part.plan.objects.map(({ group }) => group));
    const retired = this.departures.filter(({ host, fate }) => host === part && fate === "retire");
    const units = new Map(
      [...groupBy(retired, ({ unit }) => unit)].map(([unit, members]) => [
        unit,
        members.flatMap(({ child }) => (child.content?.kind === "binding" ? [] : (child.identity ?? []))),
      ]),
    );
    const recorded = new Set(this.owners.ours.flatMap(({ says, objects }) => (says === "retired" ? objects : [])));
    for (const { old, policy } of this.replacementsBy(part)) {
      const [queue, forwarding] = [`queue ${old.name}`, `policy ${policy.name}`];
      const isRetiring = this.departures.some(({ child, fate }) => child.identity === queue && fate === "retire");
      const unit = units.get(queue)?.includes(queue) ? queue : forwarding;
      if (unit === queue || !recorded.has(forwarding))
        units.set(unit, [...(units.get(unit) ?? (isRetiring || recorded.has(queue) ? [] : [queue])), forwarding]);
    }
    const { stack } = this.owners;
    const retiring = [...units.values()].map((objects): StackRecord => ({
      stack,
      says: "retired",
      generation: 1,
      objects: objects.sort(),
    }));
    return [...[...groups].flatMap((group) => this.records.get(group) ?? []), ...retiring];
  }

  replacementsBy({ plan }: Part): Replacement[] {
    return this.replacements.filter(({ old }) => plan.objects.some(({ replaces }) => replaces === old.name));
  }

  recordsToRemove(part: Part): StackRecord[] {
    return [...this.endedRetirements(part), ...this.outdatedClaims(part)];
  }

  /** Declaring an object again ends its retirement, and so does referring to it. */
  private endedRetirements({ plan }: Part): StackRecord[] {
    const used = new Set([
      ...plan.objects.filter(({ kind }) => kind !== "policy").map(({ identity }) => identity),
      ...plan.definitions.references.map(({ kind, name }) => `${kind} ${name}`),
    ]);
    return this.owners.ours.filter(({ says, objects }) => says === "retired" && objects.some((one) => used.has(one)));
  }

  /** The claims that this part's own replace, and those on what the stack no longer has. Only its state can say the latter. */
  private outdatedClaims(part: Part): StackRecord[] {
    const identityOfRecord = (record: StackRecord) => identityOfBinding(recordBinding(record));
    const current = new Set([...this.records.values()].map(identityOfRecord));
    const { children, unjudged } = this.succession;
    const own = new Set(part.plan.objects.map(({ identity }) => identity));
    const held = new Set([...this.plan.objects, ...unjudged].map(({ identity }) => identity));
    const hasState = children.some(({ key }) => key === RECORDS_KEY);
    return this.owners.ours
      .filter((record) => record.says === "owns" && !current.has(identityOfRecord(record)))
      .filter(
        ({ objects }) => objects.some((one) => own.has(one)) || (hasState && !objects.some((one) => held.has(one))),
      );
  }

  private withOthersRights(planned: PlannedObject): PlannedObject {
    if (planned.kind !== "permissions") return planned;
    return { ...planned, object: this.owners.permissionsOf(planned.object.name, planned.object) };
  }
}
