// What a stack's state says of our components.

import type { Content, Table, TopicPermissions } from "../rabbitmq/definitions";
import { groupBy } from "../util/collections";
import { logicalName } from "./logical-names";

export interface StoredResource {
  urn: string;
  type: string;
  /** Secrets are in clear here, so never log them. */
  outputs: Record<string, unknown>;
}

export interface StoredComponent extends StoredResource {
  name: string;
  /** By key. */
  children: Map<string, StoredResource>;
}

export function typeToken(className: string): string {
  return `rabbitmq-topology:index:${className}`;
}

export const DECLARING = ["Topology", "WorkQueue", "PrimaryExchange", "UnroutableExchange", "RedeliveryChain"].map(
  typeToken,
);

export const RESOURCE_TYPES = {
  vhost: "rabbitmq:index/vHost:VHost",
  exchange: "rabbitmq:index/exchange:Exchange",
  queue: "rabbitmq:index/queue:Queue",
  binding: "rabbitmq:index/binding:Binding",
  policy: "rabbitmq:index/policy:Policy",
  user: "rabbitmq:index/user:User",
  permissions: "rabbitmq:index/permissions:Permissions",
  topics: "rabbitmq:index/topicPermissions:TopicPermissions",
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
    case RESOURCE_TYPES.topics:
      return {
        kind: "topics",
        object: { name: outputs.user, exchanges: properties.permissions as TopicPermissions["exchanges"] },
      };
  }
  return undefined;
}

/** A URN ends in the types of its ancestors and its own, and then its name. It does not name its parent. */
export function partsOf(urn: string): { types: string; name: string } {
  const [, , types = "", ...name] = urn.split("::");
  return { types, name: name.join("::") };
}

export function storedComponents(resources: StoredResource[]): StoredComponent[] {
  const components = resources
    .filter(({ type }) => DECLARING.includes(type))
    .map((resource): StoredComponent => ({ ...resource, name: partsOf(resource.urn).name, children: new Map() }));
  const byTypes = groupBy(
    components.toSorted((a, b) => b.name.length - a.name.length),
    ({ urn }) => partsOf(urn).types,
  );
  for (const child of resources) {
    const { types, name } = partsOf(child.urn);
    const parent = byTypes
      .get(types.slice(0, -child.type.length - 1))
      ?.find((one) => name.startsWith(logicalName(one.name, "")));
    parent?.children.set(name.slice(parent.name.length + 1), child);
  }
  return components;
}
