// The JSON Schema for editors: the shapes that validation uses, with the arguments' comments.

import { z } from "zod";
import { brokerSchema } from "../../model/declaration/broker-schema";
import { topologySchema } from "../../model/declaration/schema";
import { CONFIG_NAMESPACE } from "../../model/plan/stack";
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
      .record(z.string(), topologySchema)
      .optional()
      .describe("The topologies, by name."),
  });
  const schema = z.toJSONSchema(z.looseObject({ config }), { io: "input", target: "draft-7" });

  const described = argumentTypes(inferred);
  for (const [name, definition] of Object.entries(schema.definitions as Record<string, Described>)) {
    definition.description = described.get(name)?.description;
    for (const [key, property] of Object.entries(definition.properties ?? {})) {
      property.description = described.get(name)?.properties?.[key]?.description;
    }
  }
  return `${JSON.stringify({ title: `A ${CONFIG_NAMESPACE} stack file`, ...schema }, null, 2)}\n`;
}
