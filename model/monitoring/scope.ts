// Which of a vhost's objects are one stack's concern.

import type { Definitions, StackRecord } from "../rabbitmq/definitions";
import { identify, identityOf } from "../rabbitmq/identity";
import { servedObject } from "../rabbitmq/plumbing";
import { ownersIn, recordedAs, type StackName } from "../rabbitmq/records";
import { identitiesIn, retiredIn } from "../rabbitmq/retired";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";

export class Scope {
  /** The stack's name in the vhost's records, if it has any there. */
  readonly stack?: string;
  /** Nothing says what is the stack's own, so everything is. */
  readonly isWhole: boolean;
  readonly retired: ReadonlyMap<string, StackRecord>;
  private readonly owners: ReadonlyMap<string, StackRecord>;
  /** What the stack declares, and the same with what it only refers to. */
  private readonly own: ReadonlySet<string>;
  private readonly planned: ReadonlySet<string>;
  private readonly present: ReadonlySet<string>;

  /** `declared` is left out for a stack whose declaration could not be read. */
  constructor(
    readonly live: VhostIndex,
    readonly declared?: Definitions,
    name?: StackName,
  ) {
    const { definitions } = live;
    this.own = new Set(declared && identitiesIn({ ...declared, references: [] }));
    this.stack = name || declared ? recordedAs(name ?? {}, definitions.records, declared && this.own) : undefined;
    this.isWhole = this.stack === undefined && declared === undefined;
    this.retired = retiredIn(definitions, declared);
    this.owners = ownersIn(definitions.records, this.stack);
    this.planned = new Set(declared && identitiesIn(declared));
    this.present = new Set(identitiesIn(definitions));
  }

  /** The stack that owns or has retired an object, or else the object that it serves. */
  ownerOf(node: RoutingNode): string | undefined {
    const records = this.lineage(node).map((identity) => this.owners.get(identity) ?? this.retired.get(identity));
    return records.find((record) => record !== undefined)?.stack;
  }

  includes(node: RoutingNode): boolean {
    const lineage = this.lineage(node);
    if (this.isWhole || lineage.some((identity) => this.own.has(identity))) return true;
    const owner = this.ownerOf(node);
    if (owner !== undefined) return owner === this.stack;
    if (lineage.some((identity) => this.planned.has(identity))) return true;
    // What a deleted queue left behind is nobody's, so any stack may see to it.
    const [, served] = lineage;
    return served !== undefined && !this.present.has(served);
  }

  includesRecord({ stack }: StackRecord): boolean {
    return this.isWhole || stack === this.stack;
  }

  /** Whether the stack's declaration says how it should be. It does not, once another stack has taken it over. */
  governs(node: RoutingNode): boolean {
    return this.own.has(identityOf(node)) && (this.ownerOf(node) ?? this.stack) === this.stack;
  }

  private lineage(node: RoutingNode): string[] {
    const isTold = node.role?.knownBy === "marker" || node.role?.knownBy === "plumbing";
    const marker = isTold ? node.role : node.marker;
    if (marker === undefined) return [identityOf(node)];
    // Whoever gives parking to someone else's queue owns its retry exchange, and not the queue.
    const served = this.live.queues.get(marker.serves);
    const plumbing =
      served?.marker === undefined && served?.hasOurParking ? [identify("exchange", served.fallbackName ?? "")] : [];
    return [identityOf(node), servedObject(marker), ...plumbing];
  }
}
