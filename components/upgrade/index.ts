// Until 0.3.0 every object was a resource that the provider would delete, behind protected guards. The first `up` declares
// each of those once more, retained and unprotected, and the second leaves them out. A `Revision` comes after them all.

import * as pulumi from "@pulumi/pulumi";
import {
  hasResource,
  isReleased,
  logicalName,
  objectKey,
  PLUMBING_KEY,
  releasedName,
  REVISION_KEY,
} from "../../model/change/logical-names";
import { isRabbitmqType } from "../../model/change/plain-resources";
import { contentOf, type StoredComponent, type StoredResource, typeToken } from "../../model/change/state";
import { describePlanned } from "../../model/plan/planner";
import { type Content, DEFAULT_VHOST } from "../../model/rabbitmq/definitions";
import { endsOf, identityOf } from "../../model/rabbitmq/identity";
import { plumbingOf } from "../../model/rabbitmq/plumbing";
import { stackOfExchange } from "../../model/rabbitmq/records";
import { followsDelays, markerOf } from "../../model/rabbitmq/roles";
import { quote } from "../../model/util/text";
import { known } from "../internal/inputs";
import { urnsOf } from "../internal/program";
import { refusal } from "../internal/refusal";
import { release } from "../internal/resources";
import { currentRun, type Member, type Prepared } from "../internal/run";
import { storedComponentsOfRun } from "../internal/stack-state";

const GUARD_TYPE = typeToken("Guard");
const RECORDS_KEY = "records";

const contentIn = ({ type, outputs }: StoredResource) =>
  Object.keys(outputs).length > 0 ? contentOf(type, outputs) : undefined;
const vhostOf = ({ outputs, children }: StoredComponent) =>
  [outputs, ...[...children.values()].map((child) => child.outputs)]
    .map(({ vhost }) => vhost)
    .find((vhost) => typeof vhost === "string");
/** Those that an earlier run let go of are retained already. */
const heldBy = ({ children }: StoredComponent) =>
  [...children].filter(([key, { type }]) => !isReleased(key) && (type === GUARD_TYPE || isRabbitmqType(type)));

/** The components whose children Pulumi may still delete. One of this release has no guards, and a `Plumbing` before any other child. */
async function unupgraded(): Promise<StoredComponent[]> {
  return (await storedComponentsOfRun()).filter((component) => {
    const { children } = component;
    const hasOld = [...children].some(
      ([key, { type }]) => type === GUARD_TYPE || key === RECORDS_KEY || /^route:/.test(key),
    );
    return !children.has(REVISION_KEY) && heldBy(component).length > 0 && (hasOld || !children.has(PLUMBING_KEY));
  });
}

export const hasUnupgraded = async (): Promise<boolean> =>
  (await unupgraded()).some(({ urn }) => !currentRun().carriedOn.has(urn));

/** What the state says of a vhost that its records may not: the stack's objects, and the name that it had. */
export async function unrecordedIn(vhost: string): Promise<{ identities: Set<string>; stacks: string[] }> {
  const held = (await unupgraded()).filter((component) => vhostOf(component) === vhost).flatMap(heldBy);
  const contents = held.flatMap(([, child]) => contentIn(child) ?? []);
  return {
    identities: new Set(contents.map(identityOf)),
    stacks: contents.flatMap(({ kind, object }) => (kind === "exchange" && stackOfExchange(object.name)) || []),
  };
}

/** What the user named, of all that a component had. Records may not list it, so a sweep would not find it. */
function namedIn(component: StoredComponent): Content[] {
  const contents = heldBy(component).flatMap(([key, child]) => (key === RECORDS_KEY ? [] : (contentIn(child) ?? [])));
  const markers = new Map(
    contents.map((one) => [
      identityOf(one),
      one.kind === "queue" || one.kind === "exchange" ? markerOf(one.object) : undefined,
    ]),
  );
  return contents.filter((content) =>
    content.kind === "binding"
      ? plumbingOf({ marker: markers.get(endsOf(content.object)[0]) }) === undefined &&
        stackOfExchange(content.object.source) === undefined
      : !followsDelays(markers.get(identityOf(content))?.role),
  );
}

function refuse({ name }: StoredComponent, edit: string): never {
  throw refusal(
    `An earlier release deployed ${quote(name)}, and ${edit}. Nothing was removed.\n` +
      "Undo that, and run pulumi up with no other edit. Make the edit in the run after it.",
  );
}

const matches = new WeakMap<pulumi.Resource, StoredComponent>();

/** The run that upgrades a component may add to it, but take nothing away. */
export async function checkUpgrade(resource: pulumi.Resource, { plan }: Member, vhost: string): Promise<void> {
  const all = await unupgraded();
  if (all.length === 0) return;
  const urns = await urnsOf(resource);
  const own = all.find(({ urn }) => urns.includes(urn));
  const declared = new Set<string>(plan.objects.map(({ identity }) => identity));
  for (const other of all.filter((component) => component !== own && vhostOf(component) === vhost)) {
    const moved = namedIn(other).find((content) => declared.has(identityOf(content)));
    if (moved) refuse(other, `its ${describePlanned(moved)} is now another component's`);
  }
  if (own === undefined) return;
  if (vhostOf(own) !== vhost) refuse(own, "it now names another vhost");
  const removed = namedIn(own).find((content) => !declared.has(identityOf(content)));
  if (removed) refuse(own, `it no longer declares the ${describePlanned(removed)}`);
  matches.set(resource, own);
  currentRun().carriedOn.add(own.urn);
}

/** Old resources that `--target` leaves out keep their dependencies, and could be saved before them. */
export function refusePartialUpgrade(resource: pulumi.Resource): void {
  const stored = matches.get(resource);
  if (stored) refuse(stored, "this run leaves it out, as --target does");
}

export function releaseOldChildren(parent: pulumi.Resource, { member, vhost }: Prepared<unknown>): pulumi.Resource[] {
  const stored = matches.get(parent);
  if (stored === undefined) return [];
  const declared = new Set(member.plan.objects.filter(hasResource).map(objectKey));
  return heldBy(stored).flatMap(([key, child]) => {
    const [name, content] = [logicalName(member.name, key), contentIn(child)];
    if (child.type === GUARD_TYPE)
      return new pulumi.ComponentResource(GUARD_TYPE, name, {}, { parent, protect: false });
    return content === undefined || declared.has(key) ? [] : release({ name, vhost, opts: { parent } }, content);
  });
}

/** For the components that the program has not constructed. 0.2.0 kept an empty one for the records of what it had retired. */
export async function finishUpgrade(): Promise<void> {
  const dropped = (await unupgraded()).filter(({ urn }) => !currentRun().carriedOn.has(urn));
  for (const component of dropped)
    if (namedIn(component).length > 0) refuse(component, "the program no longer constructs it");
  const kept = dropped.flatMap((component) => {
    const records = component.children.get(RECORDS_KEY);
    const placing = {
      name: releasedName(logicalName(component.name, RECORDS_KEY), new Set()),
      vhost: vhostOf(component) ?? DEFAULT_VHOST,
    };
    // A `Broker` is the one provider that `declareStack` gives a topology.
    const provider = [...currentRun().brokers.values()].find(({ before }) => before !== undefined)?.provider;
    return records ? release({ ...placing, opts: { provider, aliases: [records.urn] } }, contentIn(records)).urn : [];
  });
  await known(kept);
}
