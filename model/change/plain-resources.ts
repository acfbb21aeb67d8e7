// The resources of @pulumi/rabbitmq that a program constructs by hand, and which of them a plan cannot do without.

import { nodeDifferences } from "../check/differences";
import type { Named } from "../check/terms";
import type { VhostPlan } from "../plan/combine";
import { describePlanned, nameOf } from "../plan/planner";
import { type Content, DEFAULT_VHOST, type Queue } from "../rabbitmq/definitions";
import { endsOf, identify, type Identity, identityOf, identityOfBinding } from "../rabbitmq/identity";
import { isPlainObject } from "../util/collections";
import { quote } from "../util/text";
import { isReleased } from "./logical-names";
import { contentOf, partsOf, RESOURCE_TYPES, type StoredComponent, type StoredResource } from "./state";

type Properties = StoredResource["outputs"];

export interface PlainResource extends StoredResource {
  /** Its name in the program. */
  logicalName: string;
  /** Undefined for a user, which belongs to the whole broker. */
  vhost?: string;
  /** Undefined for a vhost. */
  content?: Content;
  identity: Identity;
  object: Named;
  /** Such as: queue "billing". */
  description: string;
}

export const isRabbitmqType = (type: string): boolean => Object.values<string>(RESOURCE_TYPES).includes(type);

export const isNode = ({ content }: PlainResource) => content?.kind === "queue" || content?.kind === "exchange";

export function plainResource(stored: StoredResource): PlainResource {
  const { urn, type, outputs } = stored;
  const base = { ...stored, logicalName: partsOf(urn).name };
  const content = contentOf(type, outputs);
  if (content === undefined) {
    const name = outputs.name as string;
    const object = { kind: "vhost", name } as const;
    return { ...base, vhost: name, identity: identify("vhost", name), object, description: `vhost ${quote(name)}` };
  }
  const vhost = content.kind === "user" ? undefined : ((outputs.vhost as string | undefined) ?? DEFAULT_VHOST);
  const description = describePlanned(content);
  return { ...base, vhost, content, identity: identityOf(content), object: nameOf(content), description };
}

/** Without those that a run has let go of, which are retained. */
export function plainResources(state: StoredResource[], components: StoredComponent[]): PlainResource[] {
  const ours = new Set(components.flatMap(({ children }) => [...children.values()].map(({ urn }) => urn)));
  return state
    .filter(({ urn, type, outputs }) => isRabbitmqType(type) && !ours.has(urn) && Object.keys(outputs).length > 0)
    .map(plainResource)
    .filter(({ logicalName }) => !isReleased(logicalName));
}

/** With no `vhost` to go by, it may be. */
export function isIn(vhost: string | undefined, resource: PlainResource): boolean {
  return vhost === undefined || resource.vhost === undefined || resource.vhost === vhost;
}

/** Those whose object the plan declares, or counts on. */
export function neededBy(plan: VhostPlan, vhost: string | undefined, resources: PlainResource[]): PlainResource[] {
  if (resources.length === 0) return [];
  const needed = new Set([
    ...plan.objects.map(({ identity }) => identity),
    ...plan.objects.flatMap(({ kind, object }) => (kind === "permissions" ? identify("user", object.name) : [])),
    ...plan.definitions.references.flatMap(({ kind, name, role }) =>
      role === "temporary" ? [] : identify(kind, name),
    ),
  ]);
  return resources.filter((one) => isIn(vhost, one) && (one.content === undefined || needed.has(one.identity)));
}

/** Whether the plan carries the object on. The broker check has refused a queue or an exchange that differs. */
export function takesOver(plan: VhostPlan, resource: PlainResource): boolean {
  if (resource.content === undefined) return plan.createVhost;
  return plan.objects.some(({ identity }) => identity === resource.identity);
}

/** A headers binding that the plan has with the `x-match` that it implies. The broker holds the two apart, so it must go. */
export function isSuperseded(plan: VhostPlan, { content }: PlainResource): boolean {
  if (content?.kind !== "binding") return false;
  const spelled = identityOfBinding({
    ...content.object,
    arguments: { "x-match": "all", ...content.object.arguments },
  });
  return plan.objects.some(({ identity }) => identity === spelled);
}

/** The bindings that lead to or from these queues and exchanges. */
export function bindingsOf(nodes: PlainResource[], resources: PlainResource[]): PlainResource[] {
  return resources.filter(({ content, vhost }) => {
    if (content?.kind !== "binding") return false;
    const ends = endsOf(content.object);
    return nodes.some((node) => node.vhost === vhost && ends.includes(node.identity));
  });
}

/** The queues and exchanges whose arguments name this one. If they take that from its output, Pulumi replaces them with it. */
export function namingIt(named: PlainResource, resources: PlainResource[]): PlainResource[] {
  if (!isNode(named)) return [];
  return resources.filter(
    (one) =>
      one !== named &&
      one.vhost === named.vhost &&
      isNode(one) &&
      Object.values((one.content?.object as Queue).arguments).includes(named.object.name),
  );
}

/** What Pulumi compares with the state. A path that goes deeper than two steps counts as its first two. */
function effectiveInputs({ outputs }: PlainResource, inputs: Properties, ignoreChanges: string[]): Properties {
  // A name that is left out was made up once, and stays.
  const effective: Properties = { ...inputs, name: inputs.name ?? outputs.name };
  for (const [first = "", second] of ignoreChanges.map((path) => path.match(/[^.["\]]+/g) ?? [])) {
    if (first === "*") return outputs;
    const [now, was] = [effective[first], outputs[first]];
    const isPart = second !== undefined && second !== "*" && isPlainObject(now) && isPlainObject(was);
    effective[first] = isPart ? { ...now, [second]: was[second] } : was;
  }
  return effective;
}

/** The edits in these inputs for which the provider would delete the object. */
export function whyReplaced(stored: PlainResource, inputs: Properties, ignoreChanges: string[] = []): string[] {
  const edited = plainResource({ ...stored, outputs: effectiveInputs(stored, inputs, ignoreChanges) });
  if (edited.identity !== stored.identity) return [`it would be the ${edited.description}`];
  if (edited.vhost !== stored.vhost) return [`it would be in vhost ${quote(edited.vhost)}`];
  const [was, now] = [stored.content, edited.content];
  if ((was?.kind !== "queue" && was?.kind !== "exchange") || now?.kind !== was.kind) return [];

  // RabbitMQ 4 adds the type to a queue that was declared without it, which is no edit.
  const implied = was.object.arguments["x-queue-type"] === "classic" && { "x-queue-type": "classic" };
  const declared = { ...now.object, arguments: { ...implied, ...now.object.arguments } };
  const changed = nodeDifferences(declared, was.object).map((difference) => `today ${difference}`);
  const isJson = ({ outputs }: PlainResource) => Boolean((outputs.settings as Properties).argumentsJson);
  const swaps = changed.length === 0 && isJson(edited) !== isJson(stored);
  return swaps ? ["it would change between arguments and argumentsJson"] : changed;
}
