import { type InferredSchema, type Property, shortName } from "./inferred-schema";

function typeName(property: Property, inferred: InferredSchema): string {
  if (property.items) return `list of ${typeName(property.items, inferred)}`;
  if (property.additionalProperties) return `map of ${typeName(property.additionalProperties, inferred)}`;
  if (property.$ref === undefined) return property.type ?? "";
  const type = inferred.types[property.$ref.replace("#/types/", "")];
  if (type === undefined) return "values";
  const name = shortName(property.$ref);
  return type.enum ? "string" : `[${name}](#${name.toLowerCase()})`;
}

export function reference(inferred: InferredSchema): string {
  function table(heading: string, properties: Record<string, Property> = {}, required: string[] = []): string {
    const rows = Object.entries(properties).map(([key, property]) => {
      const meaning = `${required.includes(key) ? "**Required.** " : ""}${property.description}`;
      return `| \`${key}\` | ${typeName(property, inferred)} | ${meaning} |`;
    });
    return [`| ${heading} | Type | Meaning |`, "| --- | --- | --- |", ...rows].join("\n");
  }
  const order = ["Topology", "WorkQueue", "PrimaryExchange", "UnroutableExchange", "RedeliveryChain", "Broker"];
  const components = Object.entries(inferred.resources)
    .sort(([a], [b]) => order.indexOf(shortName(a)) - order.indexOf(shortName(b)))
    .flatMap(([token, component]) => [
      `### ${shortName(token)}`,
      component.description,
      table("Argument", component.inputProperties, component.requiredInputs),
      table("Output", component.properties),
    ]);
  const types = Object.entries(inferred.types)
    .filter(([, type]) => type.enum === undefined)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([token, type]) => [`### ${shortName(token)}`, table("Key", type.properties, type.required)]);

  const introduction = [
    "<!-- Written by `npm run generate`, from the comments in model/ and components/. -->",
    "# Reference",
    "A stack file takes the same arguments as `Topology` and `Broker`. Only the vhost, the image and credentials may be `Output`s.",
    "A _permanent_ setting cannot change in place, and a preview stops on it. A queue can be [moved](moving.md) to a new one.",
    'A duration is a number and a unit (`ms`, `s`, `m`, `h`, `d`), such as `"1.5s"` or `"1h30m"`, from `"1ms"` to `"365d"`.',
    'A name has at most 255 bytes, derived names included, and no `@` or control character. One that is bound has no `/`, and one that is declared does not start with `amq.`. A routing key cannot be `"null"` or `"undefined"`.',
    "In TypeScript each component also has `resources`, its children by their names on the broker, and `Broker` has `provider`. The constants `QueueType`, `QueueRole`, `AttachBy` and `HeaderMatch` name the values of `type`, `role`, `by` and `match`.",
  ];
  return `${[...introduction, "## Components", ...components, "## Types", ...types].join("\n\n")}\n`;
}
