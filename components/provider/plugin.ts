// The plugin for other languages. They cannot use Node's dynamic resources, so it serves ours beside the components.

import * as pulumi from "@pulumi/pulumi";
import { ComponentProvider, getPulumiComponents } from "@pulumi/pulumi/provider/experimental";
import { partsOf, typeToken } from "../../model/change/state";
import { CONFIG_NAMESPACE } from "../../model/declaration/stack-config";
import { Plumbing, Revision } from ".";
import * as components from "..";
import type { Inputs, Stored } from "./inputs";

const resourceAt = (urn: string) => (partsOf(urn).types.endsWith(typeToken("Plumbing")) ? Plumbing : Revision);

/** `folder` has the source that the schema is inferred from. */
export function servePlugin(folder: string): Promise<void> {
  const provider = new ComponentProvider({
    name: CONFIG_NAMESPACE,
    dirname: folder,
    components: getPulumiComponents(components),
  });
  const resources: Partial<pulumi.provider.Provider> = {
    check: (urn, olds: Inputs, news: Inputs) => resourceAt(urn).check(olds, news),
    create: (urn, inputs: Inputs) => resourceAt(urn).create(inputs),
    update: (id, urn, olds: Stored, news: Inputs) => resourceAt(urn).update(id, olds, news),
    delete: (id, urn, stored: Stored) => resourceAt(urn).delete(id, stored),
  };
  // The SDK connects to the engine only while it constructs a component, and a sweep has things to say too.
  pulumi.runtime.resetOptions("", "", -1, process.argv.at(-1) ?? "", "", false, "");
  return pulumi.provider.main(Object.assign(provider, resources), process.argv.slice(2));
}
