// The JSON Schema for editors: the shapes that validation uses, with the arguments' comments.

import { z } from "zod";
import { brokerSchema } from "../../model/declaration/broker-schema";
import { topologySchema } from "../../model/declaration/schema";
import { CONFIG_NAMESPACE, NAMED_SECTIONS } from "../../model/declaration/stack-config";
import { type Described, type InferredSchema, shortName } from "./inferred-schema";

/** Each argument interface by name: a component's as `<Component>Args`. */
function argumentTypes({ resources, types }: InferredSchema): Map<string, Described> {
  return new Map([
    ...Object.entries(resources).map(([token, { description, inputProperties }]): [string, Described] => [
      `${shortName(token)}Args`,
      { description, properties: inputProperties },
    ]),
    ...Object.entries(types).map(([token, type]): [string, Described] => [shortName(token), type]),
  ]);
}

interface JsonSchema {
  $ref?: string;
  allOf?: JsonSchema[];
  anyOf?: object[];
  properties?: Record<string, JsonSchema>;
  additionalProperties?: JsonSchema | false;
  required?: string[];
}

/** Over the file that a stack extends, a map may be partial, `null` removes a setting, and `false` a name. */
function allowRemovals(definitions: Record<string, JsonSchema>, root: string): void {
  const orNull = (schema: JsonSchema, ...others: object[]) => ({ anyOf: [schema, ...others, { type: "null" }] });
  const merged = new Set([root]);
  const follow = (schema: JsonSchema) => {
    const target = (schema.allOf?.[0] ?? schema).$ref;
    if (target !== undefined) merged.add(target.slice(target.lastIndexOf("/") + 1));
  };
  for (const name of merged) {
    const { properties = {} } = definitions[name] ?? {};
    delete definitions[name]?.required;
    for (const [key, property] of Object.entries(properties)) {
      const entry = property.additionalProperties;
      follow(entry || property);
      const isNamed = name === root && NAMED_SECTIONS.includes(key);
      if (entry) property.additionalProperties = isNamed ? orNull(entry, { const: false }) : orNull(entry);
      properties[key] = orNull(property);
    }
  }
}

export function stackSchema(inferred: InferredSchema): string {
  const config = z.looseObject({
    [`${CONFIG_NAMESPACE}:broker`]: brokerSchema
      .optional()
      .describe("Runs RabbitMQ in Docker. Leave it out to use the broker at rabbitmq:endpoint."),
    [`${CONFIG_NAMESPACE}:extends`]: z
      .string()
      .optional()
      .describe("A YAML file of topologies by name, which this stack's are merged over."),
    [`${CONFIG_NAMESPACE}:topologies`]: z
      .record(z.string(), z.union([topologySchema, z.literal(false), z.null()]))
      .optional()
      .describe("The topologies, by name."),
  });
  const schema = z.toJSONSchema(z.looseObject({ config }), { io: "input", target: "draft-7" });

  allowRemovals(schema.definitions as Record<string, JsonSchema>, "TopologyArgs");

  const described = argumentTypes(inferred);
  for (const [name, definition] of Object.entries(schema.definitions as Record<string, Described>)) {
    definition.description = described.get(name)?.description;
    for (const [key, property] of Object.entries(definition.properties ?? {})) {
      property.description = described.get(name)?.properties?.[key]?.description;
    }
  }
  return `${JSON.stringify({ title: `A ${CONFIG_NAMESPACE} stack file`, ...schema }, null, 2)}\n`;
}
