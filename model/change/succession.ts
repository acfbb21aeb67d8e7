// Matches what a run declares to the state, so that an object keeps its resource wherever it is declared.

import type { VhostPlan } from "../plan/combine";
import { markerOf } from "../rabbitmq/roles";
import { groupBy } from "../util/collections";
import { guardedGroup, guardKey, objectKey, RECORDS_KEY, VHOST_KEY } from "./logical-names";
import type { StoredChild, StoredComponent } from "./state";

/** The batch of the components that a program constructs before it first waits. */
export const FIRST_BATCH = "";

interface ComponentName {
  type: string;
  name: string;
}

/** A component of this run. */
export interface Part extends ComponentName {
  plan: VhostPlan;
  batch: string;
}

export interface VhostRun {
  vhost: string;
  /** As in a `Note`. */
  provider: string;
  /** The components of this vhost. */
  parts: Part[];
  /** Every component that the program has constructed so far. */
  constructed: Part[];
  state: StoredComponent[];
}

export interface Succession {
  /** For each part, by key, the resource that a child carries on. */
  resources: Map<Part, Map<string, StoredChild>>;
  /** The part's own entry in the state. */
  own: Map<Part, StoredComponent>;
  /** Every child that the stack has in this vhost. */
  children: StoredChild[];
  /** The children that nothing carries on, and the part that must see to each. */
  leftOver: { child: StoredChild; host: Part }[];
  /** Those of components that the program may be yet to construct. */
  unjudged: StoredChild[];
}

const nameOf = ({ type, name }: ComponentName) => `${type} ${name}`;

/** The keys of the guards, which two components may both have for a queue that neither declares. */
function guardKeys({ plan }: Part): Set<string> {
  const guarded = guardedGroup(plan);
  return new Set([...new Set(plan.objects.map(({ group }) => guarded(group)))].map(guardKey));
}

/** Whether the program has surely dropped a component, and is not merely yet to construct it. */
function isDropped(component: StoredComponent, { constructed, state }: VhostRun): boolean {
  const present = new Set(constructed.map(nameOf));
  const batch = component.note?.batch;
  if (present.has(nameOf(component)) || batch === undefined) return false;
  if (batch === FIRST_BATCH || constructed.some((part) => part.batch === batch)) return true;
  return state.some((peer) => peer.note?.batch === batch && present.has(nameOf(peer)));
}

/** A fanout is named after its topology, so a rename leaves it behind. */
function mustBeCarriedOn({ content, releasedAs, key }: StoredChild): boolean {
  if (releasedAs !== undefined || key === RECORDS_KEY || (content?.kind !== "queue" && content?.kind !== "exchange"))
    return false;
  const role = markerOf(content.object)?.role;
  return role === undefined || role === "work" || role === "control";
}

export function succession(run: VhostRun): Succession {
  const { vhost, provider, parts, constructed, state } = run;
  const byName = groupBy(state, nameOf);
  const own = new Map<Part, StoredComponent>();
  for (const part of parts) {
    const namesakes = byName.get(nameOf(part)) ?? [];
    const stored = namesakes.find((component) => component.vhost === vhost) ?? namesakes[0];
    if (stored !== undefined) own.set(part, stored);
  }
  const hosts = new Map([...own].map(([part, stored]) => [stored, part]));
  const present = new Set(constructed.map(nameOf));
  const here = state.filter(
    (component) =>
      component.vhost === vhost &&
      (hosts.has(component) ||
        (component.note ? component.note.provider === provider : !present.has(nameOf(component)))),
  );
  const children = here.flatMap((component) => [...component.children.values()]);
  const byKey = groupBy(children, ({ key, releasedAs }) => releasedAs ?? key);

  const resources = new Map(parts.map((part) => [part, new Map<string, StoredChild>()]));
  const heirs = new Map<StoredChild, Part>();
  function match(keysOf: (part: Part) => Iterable<string>, find: (part: Part, key: string) => StoredChild | undefined) {
    for (const [part, matched] of resources) {
      for (const key of keysOf(part)) {
        const child = matched.has(key) ? undefined : find(part, key);
        if (child === undefined) continue;
        matched.set(key, child);
        heirs.set(child, part);
      }
    }
  }
  const objectKeys = new Map(parts.map((part) => [part, part.plan.objects.map(objectKey)]));
  const objects = (part: Part) => objectKeys.get(part) ?? [];
  const inOwn = (part: Part, key: string) => own.get(part)?.children.get(key);
  match(objects, inOwn);
  match(guardKeys, inOwn);
  match(objects, (_, key) => byKey.get(key)?.find((child) => !heirs.has(child)));

  for (const component of here.filter((one) => !present.has(nameOf(one)))) {
    const all = [...component.children.values()];
    const heir = all.map((child) => heirs.get(child)).find((part) => part !== undefined);
    const isRenamed = heir !== undefined && all.filter(mustBeCarriedOn).every((child) => heirs.has(child));
    const host = heir ?? parts[0];
    if (host !== undefined && (isRenamed || isDropped(component, run))) hosts.set(component, host);
  }
  match(guardKeys, (_, key) => byKey.get(key)?.find((child) => !heirs.has(child) && hosts.has(child.component)));

  const leftOver = children.flatMap((child) => {
    const host = hosts.get(child.component);
    const isShared = child.key === RECORDS_KEY || child.key === VHOST_KEY;
    return host === undefined || heirs.has(child) || child.isReleased || isShared ? [] : [{ child, host }];
  });
  const unjudged = children.filter((child) => !hosts.has(child.component) && !heirs.has(child));
  return { resources, own, children, leftOver, unjudged };
}
