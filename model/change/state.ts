// What a stack's state says of our components. Secrets arrive in clear, so only the fields below are ever copied.

import { z } from "zod";
import { type Content, identityOf } from "../plan/planner";
import type { Table } from "../rabbitmq/definitions";
import { recordOf, type StackRecord } from "../rabbitmq/records";
import { append } from "../util/collections";
import { declaredKey } from "./logical-names";

export interface StoredResource {
  urn: string;
  type: string;
  /** Secrets are in clear here, so never log them. */
  outputs: Record<string, unknown>;
}

/** What a component leaves in its outputs for the next run, since the state as we can read it has no options. */
export interface Note {
  /** The URN of its provider, or "" for the default one. */
  provider: string;
  /** Equal for components that the program constructs together. */
  batch: string;
  /** By key, whether Pulumi is kept from deleting a child. */
  kept: Record<string, boolean>;
  /** The keys of children that it has let go of. Pulumi forgets them in the next run. */
  released: string[];
}

const noteSchema: z.ZodType<Note> = z.object({
  provider: z.string(),
  batch: z.string(),
  kept: z.record(z.string(), z.boolean()),
  released: z.array(z.string()),
});

export interface StoredChild {
  urn: string;
  type: string;
  /** The key that it was declared under. */
  key: string;
  /** The key that it has now, if a run has begun to let go of it. */
  releasedAs?: string;
  component: StoredComponent;
  /** Guards and vhosts have none. */
  content?: Content;
  identity?: string;
  record?: StackRecord;
  /** Protected or retained. Undefined where no note says. */
  isKept?: boolean;
  /** A run has finished letting go of it. */
  isReleased: boolean;
}

export interface StoredComponent {
  type: string;
  name: string;
  vhost?: string;
  note?: Note;
  children: Map<string, StoredChild>;
}

export function typeToken(className: string): string {
  return `rabbitmq-topology:index:${className}`;
}

export const GUARD_TYPE = typeToken("Guard");
const NOT_DECLARING = [GUARD_TYPE, typeToken("Broker")];

export const RESOURCE_TYPES = {
  vhost: "rabbitmq:index/vHost:VHost",
  exchange: "rabbitmq:index/exchange:Exchange",
  queue: "rabbitmq:index/queue:Queue",
  binding: "rabbitmq:index/binding:Binding",
  policy: "rabbitmq:index/policy:Policy",
  user: "rabbitmq:index/user:User",
  permissions: "rabbitmq:index/permissions:Permissions",
} as const;

interface Outputs {
  name: string;
  tags?: string[];
  settings: { type: string; durable?: boolean; autoDelete?: boolean; arguments?: Table; argumentsJson?: string };
  policy: { pattern: string; applyTo: string; priority: number; definition: Record<string, string> };
  user: string;
  permissions: { configure: string; write: string; read: string };
  source: string;
  destination: string;
  destinationType: "queue" | "exchange";
  routingKey?: string;
  arguments?: Table;
  argumentsJson?: string;
}

function tableOf({ arguments: table, argumentsJson }: Partial<Outputs>): Table {
  return argumentsJson ? (JSON.parse(argumentsJson) as Table) : (table ?? {});
}

/** From a resource's outputs, or its inputs. Undefined for a vhost, and for what is not RabbitMQ's. */
export function contentOf(type: string, properties: StoredResource["outputs"]): Content | undefined {
  const outputs = properties as unknown as Outputs;
  const { name, settings, source, destination, destinationType, routingKey } = outputs;
  switch (type) {
    case RESOURCE_TYPES.exchange: {
      const { durable = false, autoDelete = false } = settings;
      const object = { name, type: settings.type, durable, autoDelete, internal: false, arguments: tableOf(settings) };
      return { kind: "exchange", object };
    }
    case RESOURCE_TYPES.queue: {
      const [{ durable = false, autoDelete = false }, table] = [settings, tableOf(settings)];
      const queueType = (table["x-queue-type"] ?? "classic") as string;
      return { kind: "queue", object: { name, type: queueType, durable, autoDelete, arguments: table } };
    }
    case RESOURCE_TYPES.binding: {
      const object = {
        source,
        destination,
        destinationType,
        routingKey: routingKey ?? "",
        arguments: tableOf(outputs),
      };
      return { kind: "binding", object };
    }
    case RESOURCE_TYPES.policy: {
      const { pattern, applyTo, priority, definition } = outputs.policy;
      return { kind: "policy", object: { name, pattern, applyTo, priority, definition } };
    }
    case RESOURCE_TYPES.user:
      return { kind: "user", object: { name, tags: outputs.tags ?? [] } };
    case RESOURCE_TYPES.permissions: {
      const { configure, write, read } = outputs.permissions;
      return { kind: "permissions", object: { name: outputs.user, configure, write, read } };
    }
  }
  return undefined;
}

/** A URN ends in the types of its ancestors and its own, and then its name. It does not name its parent. */
export function partsOf(urn: string): { types: string; name: string } {
  const [, , types = "", ...name] = urn.split("::");
  return { types, name: name.join("::") };
}

export function storedComponents(resources: StoredResource[]): StoredComponent[] {
  const byTypes = new Map<string, StoredComponent[]>();
  for (const { urn, type, outputs } of resources) {
    if (!type.startsWith(typeToken("")) || NOT_DECLARING.includes(type)) continue;
    const { types, name } = partsOf(urn);
    const vhost = typeof outputs.vhost === "string" ? outputs.vhost : undefined;
    append(byTypes, types, { type, name, vhost, note: noteSchema.safeParse(outputs.note).data, children: new Map() });
  }
  for (const siblings of byTypes.values()) siblings.sort((a, b) => b.name.length - a.name.length);

  for (const { urn, type, outputs } of resources) {
    const { types, name } = partsOf(urn);
    const component = byTypes.get(types.slice(0, -type.length - 1))?.find((one) => name.startsWith(`${one.name}:`));
    if (component === undefined) continue;
    const storedKey = name.slice(component.name.length + 1);
    const key = declaredKey(storedKey);
    const releasedAs = key === storedKey ? undefined : storedKey;
    // Where a create was interrupted there are no outputs.
    const content = Object.keys(outputs).length > 0 ? contentOf(type, outputs) : undefined;
    // A component of a run that failed has no outputs of its own.
    if (typeof outputs.vhost === "string") component.vhost ??= outputs.vhost;
    component.children.set(storedKey, {
      urn,
      type,
      key,
      releasedAs,
      component,
      content,
      identity: content && identityOf(content),
      record: content?.kind === "binding" ? recordOf(content.object) : undefined,
      isKept: releasedAs === undefined ? component.note?.kept[key] : false,
      isReleased: false,
    });
  }
  const components = [...byTypes.values()].flat();
  for (const { note, children } of components) {
    for (const child of (note?.released ?? []).flatMap((key) => children.get(key) ?? [])) child.isReleased = true;
  }
  return components;
}
