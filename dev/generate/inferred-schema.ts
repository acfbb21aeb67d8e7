// The schema that Pulumi infers from the components for other languages. It holds every argument's comment.

import { join } from "node:path";
import { ComponentProvider, getPulumiComponents } from "@pulumi/pulumi/provider/experimental";
import { CONFIG_NAMESPACE } from "../../model/declaration/stack-config";
import * as plugin from "../../plugin/index";
import { CHECKOUT } from "../system";

export interface Property {
  type?: string;
  $ref?: string;
  items?: Property;
  additionalProperties?: Property;
  description?: string;
}

export interface Described {
  description?: string;
  properties?: Record<string, Property>;
  required?: string[];
  /** A component's arguments. */
  inputProperties?: Record<string, Property>;
  requiredInputs?: string[];
  enum?: { value: string }[];
}

export interface InferredSchema {
  resources: Record<string, Described>;
  types: Record<string, Described>;
}

/** The last part of a token or a reference. */
export function shortName(token: string): string {
  return token.slice(token.lastIndexOf(":") + 1);
}

export async function inferSchema(): Promise<InferredSchema> {
  const provider = new ComponentProvider({
    name: CONFIG_NAMESPACE,
    dirname: join(CHECKOUT, "plugin"),
    components: getPulumiComponents(plugin),
  });
  return JSON.parse(await provider.getSchema()) as InferredSchema;
}
