// Kubernetes manifests as the definitions that they come to: the resources of RabbitMQ's messaging topology operator,
// and exports that a ConfigMap or a Secret holds.

import { z } from "zod";
import { append, cached, isPlainObject } from "../util/collections";
import { nearest, quote } from "../util/text";
import { DEFAULT_VHOST } from "./definitions";
import { DefinitionsError, looksLikeDefinitions, readPart } from "./parse-export";

type Json = Record<string, unknown>;
interface Manifest extends Json {
  apiVersion: string;
  kind: string;
}

interface PolicyResource {
  kind: string;
  place: string;
  policy: Json;
}

const MOST_PARTITIONS = 10_000;

const API_GROUP = "rabbitmq.com/";
/** The group's other kinds, which have no queue, exchange, binding or policy. The first is the cluster operator's. */
const UNREAD_KINDS = [
  "RabbitmqCluster",
  "User",
  "Permission",
  "TopicPermission",
  "Federation",
  "Shovel",
  "SchemaReplication",
];

const text = z.string({ error: ({ input }) => (input === undefined ? "This is missing." : "This must be text.") });
const flag = z.boolean({ error: "This must be true or false." }).default(false);
const table = z.record(z.string(), z.unknown(), { error: "This must be a map." }).nullish();
const spec = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.object({ vhost: text.default(DEFAULT_VHOST), ...shape }, { error: "This must be a map." });
const declared = { name: text, durable: flag, autoDelete: flag, arguments: table };
const policy = (applyTo: string) =>
  spec({
    name: text,
    pattern: text,
    definition: table,
    priority: z.number({ error: "This must be a number, without quotes." }).default(0),
    applyTo: text.default(applyTo),
  }).transform(({ applyTo: target, ...rest }) => ({ ...rest, "apply-to": target }));

/** For each kind, its `spec` as sections of an export, with the operator's defaults. */
function kindsFor(resource: string): Record<string, z.ZodType<Record<string, Json[]>>> {
  return {
    Vhost: spec({ name: text, defaultQueueType: text.optional() }).transform(({ name, defaultQueueType }) => ({
      vhosts: [{ name, metadata: { default_queue_type: defaultQueueType } }],
    })),
    Exchange: spec({ ...declared, type: text.default("direct") }).transform(({ autoDelete, ...rest }) => ({
      exchanges: [{ ...rest, auto_delete: autoDelete }],
    })),
    Queue: spec({ ...declared, type: text.optional() }).transform(({ autoDelete, type, ...rest }) => ({
      queues: [
        { ...rest, auto_delete: autoDelete, arguments: { ...rest.arguments, ...(type && { "x-queue-type": type }) } },
      ],
    })),
    Binding: spec({
      source: text.default(""),
      destination: text,
      destinationType: z.enum(["queue", "exchange"], { error: 'This must be "queue" or "exchange".' }),
      routingKey: text.default(""),
      arguments: table,
    }).transform(({ destinationType, routingKey, ...rest }) => ({
      bindings: [{ ...rest, destination_type: destinationType, routing_key: routingKey }],
    })),
    Policy: policy("all").transform((value) => ({ policies: [value] })),
    OperatorPolicy: policy("queues").transform(({ vhost, name, ...value }) => ({
      parameters: [{ component: "operator_policy", vhost, name, value }],
    })),
    // The operator names these after the resource, and not after its `spec.name`.
    SuperStream: spec({
      partitions: z.int().min(1).max(MOST_PARTITIONS).default(3),
      routingKeys: z.array(text).optional(),
    }).transform(({ vhost, partitions, routingKeys }) => {
      const keys = routingKeys ?? Array.from({ length: partitions }, (_, index) => String(index));
      const streams = keys.map((key) => ({ vhost, name: `${resource}-${key}`, key }));
      return {
        exchanges: [{ vhost, name: resource, type: "direct" }],
        queues: streams.map((stream) => ({ ...stream, arguments: { "x-queue-type": "stream" } })),
        bindings: streams.map(({ name, key }) => ({
          vhost,
          source: resource,
          destination: name,
          destination_type: "queue",
          routing_key: key,
        })),
      };
    }),
  };
}

export function isManifest(content: unknown): content is Manifest {
  return isPlainObject(content) && typeof content.apiVersion === "string" && typeof content.kind === "string";
}

const mapIn = (value: unknown): Json => (isPlainObject(value) ? value : {});
const nameOf = ({ metadata }: Json) => String(mapIn(metadata).name);

/** Undefined for a resource that routes nothing. Kubernetes would refuse an unknown kind, so it is not passed over. */
function specSchemaOf(resource: Json): z.ZodType<Record<string, Json[]>> | undefined {
  const { apiVersion, kind } = resource;
  if (typeof apiVersion !== "string" || !apiVersion.startsWith(API_GROUP)) return undefined;
  const kinds = kindsFor(nameOf(resource));
  const known = [...Object.keys(kinds), ...UNREAD_KINDS];
  if (typeof kind === "string" && known.includes(kind)) return kinds[kind];

  const meant = typeof kind === "string" ? nearest(kind, known) : undefined;
  const fault = kind === undefined ? "This is missing." : `RabbitMQ's operators have no ${quote(kind)}.`;
  const advice = meant === undefined ? `Write one of ${known.join(", ")}.` : `Did you mean ${quote(meant)}?`;
  throw new DefinitionsError(`Resource ${quote(nameOf(resource))}: kind: ${fault} ${advice}`);
}

/** The export of one vhost names it once, which would be lost among other exports. */
function withVhostInEach(json: Json): Json {
  const { original_vhost_name: vhost, metadata, ...sections } = json;
  if (typeof vhost !== "string") return json;
  const placed = Object.entries(sections).map(([key, list]) => [
    key,
    Array.isArray(list) ? list.map((entry: unknown) => (isPlainObject(entry) ? { vhost, ...entry } : entry)) : list,
  ]);
  return { vhosts: [{ name: vhost, metadata }], ...(Object.fromEntries(placed) as Json) };
}

/** Each value that is an export. A Secret's other values are never parsed, or named. */
function exportsIn(manifest: Manifest, place: string): Json[] {
  const entries = (section: unknown, encoding: BufferEncoding) =>
    Object.entries(mapIn(section)).map(
      ([key, value]) => [key, Buffer.from(String(value), encoding).toString()] as const,
    );
  return [
    ...entries(manifest.data, manifest.kind === "Secret" ? "base64" : "utf8"),
    ...entries(manifest.binaryData, "base64"),
    ...entries(manifest.stringData, "utf8"),
  ].flatMap(([key, value]) => {
    if (!/"(?:queues|exchanges|policies)"\s*:\s*\[/.test(value)) return [];
    let json: unknown;
    try {
      json = JSON.parse(value.trim());
    } catch {
      throw new DefinitionsError(`${place}: ${quote(key)} is not valid JSON.`);
    }
    return looksLikeDefinitions(json) ? [withVhostInEach(json)] : [];
  });
}

/** The operator would put each in place of the other, again and again. */
function refuseRivalPolicies(policies: PolicyResource[]): void {
  const seen = new Map<string, { place: string; content: string }>();
  for (const { kind, place, policy } of policies) {
    const content = JSON.stringify(policy);
    const first = cached(seen, JSON.stringify([kind, policy.vhost, policy.name]), () => ({ place, content }));
    if (first.content !== content)
      throw new DefinitionsError(
        `${first.place} and ${place} differ, and both have the spec.name ${quote(policy.name)}. A vhost has one policy of a name, so rename one.`,
      );
  }
}

/** One export of all that the manifests declare. The resources of other API groups are passed over. */
export function definitionsInManifests(documents: unknown[]): Json {
  const resources = documents
    .filter(isPlainObject)
    .flatMap((one) => (Array.isArray(one.items) ? one.items.filter(isPlainObject) : [one]));
  const clusters = new Set<unknown>();
  const policies: PolicyResource[] = [];
  const parts = resources.flatMap((manifest): Json[] => {
    const schema = specSchemaOf(manifest);
    if (!isManifest(manifest)) return [];
    const { kind } = manifest;
    const place = `${kind} ${quote(nameOf(manifest))}`;
    if (kind === "ConfigMap" || kind === "Secret") return exportsIn(manifest, place);
    if (schema === undefined) return [];
    const cluster = mapIn(mapIn(manifest.spec).rabbitmqClusterReference);
    clusters.add(cluster.name ?? mapIn(cluster.connectionSecret).name);
    const part = readPart(schema, manifest.spec, ["spec"], `${place}: `);
    for (const policy of part.policies ?? part.parameters ?? []) policies.push({ kind, place, policy });
    return [part];
  });

  clusters.delete(undefined);
  if (clusters.size > 1)
    throw new DefinitionsError(
      `These are for several clusters: ${[...clusters].map(quote).join(", ")}. Give a file that has only the resources with one rabbitmqClusterReference.`,
    );
  refuseRivalPolicies(policies);
  if (parts.length === 0) {
    throw new DefinitionsError(
      "These manifests have no resource of RabbitMQ's topology operator, and no ConfigMap or Secret with a definitions export.",
    );
  }
  const sections = new Map<string, unknown[]>();
  for (const [key, value] of parts.flatMap(Object.entries)) if (Array.isArray(value)) append(sections, key, value);
  return Object.assign(
    {},
    ...parts,
    Object.fromEntries([...sections].map(([key, lists]) => [key, lists.flat()])),
  ) as Json;
}
