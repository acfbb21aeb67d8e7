// What a pattern writes its objects to. It notes where each came from, and refuses bad names and duplicates.

import { boundNameFault, declaredNameFault, nameFault, routingKeyFault } from "../declaration/names";
import { can, type Capability } from "../rabbitmq/capabilities";
import {
  BUILT_IN_EXCHANGES,
  type Content,
  type Definitions,
  emptyDefinitions,
  type ObjectKind,
  type Permissions,
  type Policy,
  type Reference,
  type StatedRole,
  type Table,
  type TopicPermissions,
  type User,
  type VhostSetting,
} from "../rabbitmq/definitions";
import { identify, type Identity, identityOf } from "../rabbitmq/identity";
import { groupBy } from "../util/collections";
import { formatPath, type Path, type Problem } from "../util/problems";
import { quote } from "../util/text";

/** Objects that come and go together, such as a work queue and its plumbing. */
export interface ProtectionGroup {
  kind: "component" | "unroutable" | "exchange" | "redelivery" | "queue" | "policy" | "application";
  name: string;
  protect: boolean;
  /** Another stack may own its objects now. */
  takeOver: boolean;
}

type GroupSettings = Partial<Pick<ProtectionGroup, "protect" | "takeOver">>;

export interface Placement {
  /** What must exist first. A binding also waits for its two ends. */
  after?: PlannedObject[];
  /** For a binding that the user has listed. Any other is part of a pattern. */
  isListed?: boolean;
  /** For the permissions of a user who is an operator and nothing else. */
  isOperator?: boolean;
  /** For a policy that gives a queue parking. It also carries on the keys of the one that would apply without it. */
  attaches?: Attachment;
  /** For a replay exchange, the queue that forwards to it. */
  replaces?: string;
}

export interface Attachment {
  queue: string;
  retries: number;
  /** The declaration does not state a delivery limit, so one that the queue had can stay. */
  keepsLimit: boolean;
  delaysRequeues: boolean;
}

export type PlannedObject = Content &
  Placement & {
    identity: Identity;
    group: ProtectionGroup;
    path: Path;
  };

export interface BindingTarget {
  kind: ObjectKind;
  name: string;
}

/** A binding goes by its destination, and permissions by their user. */
export function nameOf({ kind, object }: Content): { kind: ObjectKind | "policy" | "user" | "setting"; name: string } {
  if (kind === "binding") return { kind: object.destinationType, name: object.destination };
  return { kind: kind === "permissions" || kind === "topics" ? "user" : kind, name: object.name };
}

export function describePlanned({ kind, object }: Content): string {
  if (kind === "permissions") return `permission set of ${quote(object.name)}`;
  if (kind === "topics") return `topic permission set of ${quote(object.name)}`;
  if (kind === "setting") return `vhost setting ${quote(object.name)}`;
  if (kind !== "binding") return `${kind} ${quote(object.name)}`;
  return `binding from ${quote(object.source)} to ${quote(object.destination)} with key ${quote(object.routingKey)}`;
}

/** A reference is kept once, with all that any says of it, and only if no object has its name. */
export function definitionsOf(
  vhost: string,
  objects: PlannedObject[],
  references: Reference[],
  version?: string,
): Definitions {
  const definitions = { ...emptyDefinitions(vhost), ...(version && { version }) };
  const referred = groupBy(references, ({ kind, name }) => identify(kind, name));
  for (const { kind, object, identity } of objects) {
    if (kind === "exchange") definitions.exchanges.push(object);
    else if (kind === "queue") definitions.queues.push(object);
    else if (kind === "binding") definitions.bindings.push(object);
    else if (kind === "policy") definitions.policies.push(object);
    else if (kind === "setting") (definitions.settings ??= []).push(object);
    referred.delete(identity);
  }
  definitions.references = [...referred.values()].map((same) => same.reduce((known, one) => ({ ...one, ...known })));
  return definitions;
}

interface Draft {
  objects: Map<string, PlannedObject>;
  references: Reference[];
  mayDrop: string[];
  problems: Problem[];
  reported: Set<string>;
  refused: Path[];
  /** One bad name spoils every name derived from it, and is reported once. */
  faulted: Set<string>;
  brokerVersion?: string;
}

export class Planner {
  private constructor(
    private readonly draft: Draft,
    private readonly path: Path,
    private readonly group: ProtectionGroup,
  ) {}

  static start(
    { forceDestroy = false, protect = !forceDestroy, takeOver = false }: GroupSettings & { forceDestroy?: boolean },
    problems: Problem[],
    brokerVersion?: string,
  ): Planner {
    const draft = {
      objects: new Map(),
      references: [],
      mayDrop: [],
      problems,
      reported: new Set<string>(),
      refused: [],
      faulted: new Set<string>(),
      brokerVersion,
    };
    return new Planner(draft, [], { kind: "component", name: "", protect, takeOver });
  }

  /** The same planner, reporting at a deeper path. */
  at(...steps: Path): Planner {
    return new Planner(this.draft, [...this.path, ...steps], this.group);
  }

  /** The same planner, adding to a new group. */
  inGroup(kind: ProtectionGroup["kind"], name: string, settings: GroupSettings = {}): Planner {
    const { protect = this.group.protect, takeOver = this.group.takeOver } = settings;
    return new Planner(this.draft, this.path, { kind, name, protect, takeOver });
  }

  /** By the version that the declaration states, and never a detected one, or an upgrade would change resources. */
  brokerCan(capability: Capability): boolean {
    return can(this.draft.brokerVersion, capability);
  }

  get statesVersion(): boolean {
    return this.draft.brokerVersion !== undefined;
  }

  /** Notes an exchange that is meant to drop what it cannot route. */
  allowDrops(exchange: string): void {
    this.draft.mayDrop.push(exchange);
  }

  get mayDrop(): string[] {
    return this.draft.mayDrop;
  }

  /** One setting can feed several objects, and its fault is reported once. */
  problem(message: string): void {
    const line = `${formatPath(this.path)}: ${message}`;
    if (!this.draft.reported.has(line)) this.draft.problems.push({ path: this.path, message });
    this.draft.reported.add(line);
  }

  /** Reports each of `keys` that is set. */
  refuse<Args extends object>(args: Args, keys: (keyof Args & string)[], reason: string): void {
    for (const key of keys.filter((one) => args[one] !== undefined)) {
      this.draft.refused.push([...this.path, key]);
      this.at(key).problem(reason);
    }
  }

  /** The settings that do not go with the others, as against those that have a bad value. */
  get refused(): Path[] {
    return this.draft.refused;
  }

  checkName(fault: string | undefined): void {
    if (fault === undefined) return;
    const place = `${this.group.kind} ${this.group.name}`;
    if (!this.draft.faulted.has(place)) this.problem(fault);
    this.draft.faulted.add(place);
  }

  exchange(name: string, type: string, table: Table, placement: Placement = {}): PlannedObject {
    this.checkName(declaredNameFault(name));
    const object = { name, type, durable: true, autoDelete: false, internal: false, arguments: table };
    return this.add({ kind: "exchange", object }, placement);
  }

  queue(name: string, type: string, table: Table, placement: Placement = {}): PlannedObject {
    this.checkName(declaredNameFault(name));
    // 4.x adds the type where it is missing, which the provider would take for a change, and replace the queue.
    const object = { name, type, durable: true, autoDelete: false, arguments: { "x-queue-type": type, ...table } };
    return this.add({ kind: "queue", object }, placement);
  }

  bind(
    source: string,
    to: BindingTarget,
    placement: Placement = {},
    table: Table = {},
    routingKey = "",
  ): PlannedObject {
    this.checkName(boundNameFault(source) ?? boundNameFault(to.name));
    const keyFault = routingKeyFault(routingKey);
    if (keyFault !== undefined) this.problem(keyFault);
    const object = { source, destination: to.name, destinationType: to.kind, routingKey, arguments: table };
    return this.add({ kind: "binding", object }, placement);
  }

  policy(object: Policy, placement: Placement = {}): PlannedObject {
    this.checkName(nameFault(object.name));
    return this.add({ kind: "policy", object }, placement);
  }

  user(object: User): void {
    this.add({ kind: "user", object }, {});
  }

  permissions(object: Permissions, placement: Placement): void {
    this.checkName(nameFault(object.name));
    this.add({ kind: "permissions", object }, placement);
  }

  topics(object: TopicPermissions): void {
    this.add({ kind: "topics", object }, {});
  }

  setting(object: VhostSetting): void {
    this.add({ kind: "setting", object }, {});
  }

  refer(kind: ObjectKind, name: string, type?: string, role?: StatedRole): void {
    const known = type ?? (kind === "exchange" ? BUILT_IN_EXCHANGES.get(name) : undefined);
    this.draft.references.push({ kind, name, ...(known && { type: known }), ...(role && { role }) });
  }

  /** The objects, each after those that it waits for. */
  objects(): PlannedObject[] {
    return [...this.draft.objects.values()];
  }

  definitions(vhost: string): Definitions {
    return definitionsOf(vhost, this.objects(), this.draft.references, this.draft.brokerVersion);
  }

  private add(content: Content, { after, isListed, isOperator, attaches, replaces }: Placement): PlannedObject {
    const identity = identityOf(content);
    // Spreading is several times slower, and this runs for every object.
    const { kind, object } = content;
    const { group, path } = this;
    const planned = {
      kind,
      object,
      after,
      isListed,
      isOperator,
      attaches,
      replaces,
      identity,
      group,
      path,
    } as PlannedObject;
    const earlier = this.draft.objects.get(identity);
    if (earlier === undefined) {
      this.draft.objects.set(identity, planned);
      return planned;
    }
    const where = formatPath(earlier.path) || "this component";
    const message = `The ${describePlanned(content)} is also declared by ${where}. Remove one of them, or give one another name.`;
    if (content.kind === "binding" && earlier.group === this.group) this.problem(message);
    else this.checkName(message);
    return earlier;
  }
}
