// Plans a component and claims its objects, before it is registered.

import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import type { Plan } from "../../model/plan";
import { DEFAULT_VHOST } from "../../model/rabbitmq/definitions";
import { quote } from "../../model/util/text";
import { plainOr } from "./inputs";
import { reportingProblems } from "./refusal";
import { scopeOf, type VhostScope } from "./scope";

/** Where a component's objects go. */
export interface VhostArgs {
  /** The vhost. Permanent. Default: `/`. */
  vhost?: pulumi.Input<string>;
}

export interface Prepared<Outputs> {
  name: string;
  plan: Plan<Outputs>;
  vhost: pulumi.Input<string>;
  /** Undefined for the default provider. */
  provider: pulumi.ProviderResource | undefined;
  /** It waits for other resources, which may create what it refers to. */
  hasDependencies: boolean;
  scope: VhostScope;
  /** By user. */
  passwords?: ReadonlyMap<string, pulumi.Input<string> | undefined>;
}

export function typeToken(className: string): string {
  return `rabbitmq-topology:index:${className}`;
}

export function prepare<Outputs>(
  name: string,
  args: VhostArgs | undefined,
  opts: pulumi.ComponentResourceOptions | undefined,
  planner: (input: unknown) => Plan<Outputs>,
): Prepared<Outputs> {
  return reportingProblems(quote(name), () => {
    const plan = planner({ ...args, vhost: plainOr(args?.vhost, DEFAULT_VHOST) });
    const vhost = args?.vhost ?? DEFAULT_VHOST;
    const provider = providerIn(opts);
    const scope = scopeOf(provider, vhost);
    scope.claim(name, plan);
    const hasDependencies = typeof vhost !== "string" || opts?.dependsOn !== undefined || opts?.parent !== undefined;
    return { name, plan, vhost, provider, hasDependencies, scope };
  });
}

function providerIn({ provider, providers = [], parent }: pulumi.ComponentResourceOptions = {}):
  pulumi.ProviderResource | undefined {
  const given = [provider, ...(Array.isArray(providers) ? providers : Object.values(providers))];
  return (
    given.find((candidate) => rabbitmq.Provider.isInstance(candidate)) ??
    parent?.getProvider("rabbitmq:index/queue:Queue")
  );
}
