// What becomes of each object that a stack owns and no longer declares. No queue or exchange is ever deleted.

import type { VhostPlan } from "../plan/combine";
import { type Content, identityOf, type ProtectionGroup } from "../plan/planner";
import { type Binding, type Policy, QUEUE_TYPES } from "../rabbitmq/definitions";
import { plumbingOf, servedObject } from "../rabbitmq/plumbing";
import { ROUTE_KEY } from "../rabbitmq/policy-keys";
import { type Marker, markerOf, traitsOf } from "../rabbitmq/roles";
import { compilePattern, exactName } from "../rabbitmq/routing/pattern";
import type { Owners } from "./owners";
import { guardKey, termsOf } from "./logical-names";
import type { StoredChild } from "./state";
import type { Part, Succession } from "./succession";

/**
 * `forget`: it stays on the broker, as someone else's. `retire`: it stays until `prune` finds it drained.
 * `delete`: it goes at the end of the run.
 */
export type Fate = "forget" | "retire" | "delete";

export interface Departure {
  child: StoredChild;
  host: Part;
  fate: Fate;
  /** It is declared once more with protection off, since Pulumi would otherwise delete it, or refuse to. */
  needsRelease: boolean;
  /** Equal for what is retired together. */
  unit?: string;
  /** It is the queue or exchange that its group is named after, and nothing else in the run declares it. */
  isHead?: boolean;
}

type Group = `${ProtectionGroup["kind"]} ${string}`;

function groupOfMarker(marker: Marker): Group {
  if (servedObject(marker).startsWith("queue ")) return `queue ${marker.serves}`;
  return `${plumbingOf({ marker }) === undefined ? "unroutable" : "redelivery"} ${marker.serves}`;
}

/** The groups of stored objects, worked out from their markers, since the state does not give them. */
class StoredGroups {
  private readonly markers = new Map<string, Marker | undefined>();
  private readonly keys: Set<string>;

  constructor(children: StoredChild[]) {
    for (const { content, identity = "" } of children) {
      if (content?.kind === "queue" || content?.kind === "exchange")
        this.markers.set(identity, markerOf(content.object));
    }
    this.keys = new Set(children.map(({ key }) => key));
  }

  /** Undefined for a binding or a policy that the user listed. */
  of({ content, key }: StoredChild): Group | undefined {
    const [kind, groupKind, name] = termsOf(key);
    if (kind === "route") return `${groupKind} ${name}` as Group;
    if (content?.kind === "queue" || content?.kind === "exchange")
      return this.ofNode(content.kind, content.object.name);
    if (content?.kind === "binding") return this.ofBinding(content.object);
    const subject = content?.kind === "policy" ? this.subjectOf(content.object) : undefined;
    if (subject !== undefined) return this.ofNode(subject.kind, subject.name);
    return content?.kind === "policy" && !this.isListed(content.object.name)
      ? this.ofWaitPolicy(content.object)
      : undefined;
  }

  /** Whether a policy gives a queue our parking. */
  attaches({ definition }: Policy): boolean {
    return this.markers.get(`exchange ${definition[ROUTE_KEY.queue] as string}`)?.role === "retry";
  }

  private isListed(policy: string): boolean {
    return this.keys.has(guardKey({ kind: "policy", name: policy }));
  }

  private ofWaitPolicy({ pattern, applyTo }: Policy): Group | undefined {
    if (applyTo !== QUEUE_TYPES.quorum) return undefined;
    const matches = compilePattern(pattern);
    const [, marker] =
      [...this.markers].find(([identity, one]) => one?.role === "wait" && matches(identity.slice("queue ".length))) ??
      [];
    return marker && groupOfMarker(marker);
  }

  /** The one queue or exchange that a policy was made for. */
  subjectOf({
    name: policy,
    pattern,
    applyTo,
    definition,
  }: Policy): { kind: "queue" | "exchange"; name: string } | undefined {
    const name = this.isListed(policy) ? undefined : exactName(pattern);
    const isForExchange = applyTo === "exchanges" && ROUTE_KEY.exchange in definition;
    return name === undefined ? undefined : { kind: isForExchange ? "exchange" : "queue", name };
  }

  private ofNode(kind: "queue" | "exchange", name: string): Group {
    const marker = this.markers.get(`${kind} ${name}`);
    return marker ? groupOfMarker(marker) : `${kind} ${name}`;
  }

  private ofBinding({ source, destinationType, destination }: Binding): Group | undefined {
    const [from, to] = [`exchange ${source}`, `${destinationType} ${destination}`].map((end) => this.markers.get(end));
    // A user may bind a queue or an exchange to a fanout.
    if (from?.role === "unroutable" && (to?.role === "work" || destinationType === "exchange")) return undefined;
    const marker = from ?? (destinationType === "exchange" ? to : undefined);
    return marker && groupOfMarker(marker);
  }
}

const isHeadOf = (group: Group | undefined, identity: string) => identity === group?.replace(/^unroutable/, "exchange");
const isNode = (content?: Content) => content?.kind === "queue" || content?.kind === "exchange";

/** Pulumi never deletes these, and `prune` knows them by their markers. */
function drainsByItself(content: Content, transients: Set<string>): boolean {
  return transients.has(content.kind === "binding" ? `exchange ${content.object.source}` : identityOf(content));
}

function transient({ content, identity }: StoredChild): string[] {
  const role = content?.kind === "queue" || content?.kind === "exchange" ? markerOf(content.object)?.role : undefined;
  return identity !== undefined && (role === "return" || traitsOf(role).isWait) ? [identity] : [];
}

/** `declared` has the identities of all that the run declares, and `plain` those that plain resources hold. */
export function departures(
  { children, leftOver }: Succession,
  plan: VhostPlan,
  declared: Set<string>,
  owners: Owners,
  plain: string[],
): Departure[] {
  if (leftOver.length === 0) return [];
  const groups = new StoredGroups(children);
  const referred = new Set([...plan.definitions.references.map(({ kind, name }) => `${kind} ${name}`), ...plain]);
  const transients = new Set(children.flatMap(transient));

  // A group lasts while any of its queues and exchanges is declared.
  const lasting = new Set(
    children
      .filter((child) => isNode(child.content) && declared.has(child.identity ?? ""))
      .map((child) => groups.of(child)),
  );
  const leaving = leftOver
    .map(({ child }) => child)
    .filter(({ content, identity = "" }) => isNode(content) && !declared.has(identity));
  const isPassedOn = (identity: string) => referred.has(identity) || owners.otherOwner(identity) !== undefined;

  const nodeFates = new Map<string, Pick<Departure, "fate" | "unit">>();
  const groupFates = new Map<Group | undefined, Pick<Departure, "fate" | "unit">>();
  for (const child of leaving) {
    const [group, identity] = [groups.of(child), child.identity ?? ""];
    nodeFates.set(identity, isPassedOn(identity) ? { fate: "forget" } : { fate: "retire", unit: `part of ${group}` });
    if (lasting.has(group) || groupFates.get(group)?.fate === "forget") continue;
    const goesWhole =
      (isHeadOf(group, identity) && referred.has(identity)) || owners.otherOwner(identity) !== undefined;
    groupFates.set(group, goesWhole ? { fate: "forget" } : { fate: "retire", unit: group });
  }

  function fateOf(child: StoredChild, content: Content, identity: string): Pick<Departure, "fate" | "unit"> {
    if (declared.has(identity) || owners.otherOwner(identity) !== undefined) return { fate: "forget" };
    if (content.kind === "user")
      return {
        fate: declared.has(`permissions ${content.object.name}`) || referred.has(identity) ? "forget" : "delete",
      };
    if (content.kind === "permissions")
      return { fate: owners.isShared(content.object.name) || referred.has(identity) ? "forget" : "delete" };
    if (referred.has(identity)) return { fate: "forget" };

    const group = groups.of(child);
    const ofGroup = group && groupFates.get(group);
    // The policy of an exchange that is now `existing` is still ours to declare or to remove.
    if (content.kind === "policy" && referred.has(group ?? "") && group?.startsWith("exchange "))
      return { fate: "delete" };
    // Parking ends on a queue that stays in use. One that is retired or handed over keeps it.
    if (content.kind === "policy" && groups.attaches(content.object) && !nodeFates.has(group ?? ""))
      return { fate: "delete" };
    if (ofGroup) return ofGroup;
    if (drainsByItself(content, transients)) return { fate: "forget" };
    if (content.kind === "binding") {
      // Plumbing that stays on the broker must go on leading somewhere.
      const ofSource = group && nodeFates.get(`exchange ${content.object.source}`);
      if (ofSource) return ofSource;
      const end = `${content.object.destinationType} ${content.object.destination}`;
      return { fate: nodeFates.has(end) && owners.otherOwner(end) !== undefined ? "forget" : "delete" };
    }
    const subject =
      content.kind === "policy" ? groups.subjectOf(content.object) : { kind: content.kind, name: content.object.name };
    return nodeFates.get(`${subject?.kind} ${subject?.name}`) ?? { fate: "delete" };
  }

  return leftOver.map(({ child, host }) => {
    const { content, identity = "", record, isKept, key } = child;
    if (content === undefined) return { child, host, fate: "forget", needsRelease: isKept !== false };
    if (record !== undefined) return { child, host, fate: "delete", needsRelease: false };

    const { fate, unit } = fateOf(child, content, identity);
    const couldBeKept = content.kind === "policy" || (key.startsWith("binding:") && groups.of(child) !== undefined);
    const isRetained = child.releasedAs !== undefined || (isKept ?? couldBeKept);
    const needsRelease = fate === "delete" ? isRetained : !drainsByItself(content, transients);
    return {
      child,
      host,
      fate,
      needsRelease,
      unit,
      isHead: nodeFates.has(identity) && isHeadOf(groups.of(child), identity),
    };
  });
}
