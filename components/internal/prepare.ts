// Plans a component and claims its objects, before it is registered.

import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { typeToken } from "../../model/change/state";
import type { Part } from "../../model/change/succession";
import type { Plan } from "../../model/plan";
import { DEFAULT_VHOST } from "../../model/rabbitmq/definitions";
import { quote } from "../../model/util/text";
import { batchOf } from "./batch";
import { plainOr } from "./inputs";
import { watchPlainResources } from "./plain-edited";
import { reportingProblems } from "./refusal";
import { originOf, scopeOf, type VhostScope } from "./scope";

watchPlainResources();

/** Where a component's objects go. */
export interface VhostArgs {
  /** The vhost. Permanent. Default: `/`. */
  vhost?: pulumi.Input<string>;
}

export interface Prepared<Outputs> {
  type: string;
  name: string;
  plan: Plan<Outputs>;
  /** What the run's scope knows it as. */
  part: Part;
  vhost: pulumi.Input<string>;
  /** Undefined for the default provider. */
  provider: pulumi.ProviderResource | undefined;
  /** It waits for other resources, which may create what it refers to. */
  hasDependencies: boolean;
  scope: VhostScope;
  /** The options to register the component with. */
  opts: pulumi.ComponentResourceOptions | undefined;
  /** One with no dependencies is itself registered only after this, so that a refused run adds nothing to the state. */
  registerAfter(check: Promise<unknown>): void;
  /** By user. */
  passwords?: ReadonlyMap<string, pulumi.Input<string> | undefined>;
}

export function prepare<Outputs>(
  className: string,
  name: string,
  args: VhostArgs | undefined,
  opts: pulumi.ComponentResourceOptions | undefined,
  planner: (input: unknown) => Plan<Outputs>,
): Prepared<Outputs> {
  watchPlainResources();
  return reportingProblems(quote(name), () => {
    const vhost = args?.vhost ?? DEFAULT_VHOST;
    const input: Record<string, unknown> = { ...args, vhost: plainOr(args?.vhost && originOf(vhost), DEFAULT_VHOST) };
    // The component that gives it the vhost is deployed first, and cannot wait for this one to create it.
    if (originOf(vhost) !== vhost && input.createVhost === true) input.createVhost = false;
    const plan = planner(input);
    const provider = providerIn(opts);
    const scope = scopeOf(provider, vhost);
    const type = typeToken(className);
    const part = { type, name, plan, batch: batchOf(type, name) };
    scope.claim(part);
    const hasDependencies = typeof vhost !== "string" || opts?.dependsOn !== undefined || opts?.parent !== undefined;
    scope.hasDependencies ||= hasDependencies;
    // Its objects go with the broker's data, so a destroy needs no broker that answers.
    if (scope.broker.volume) opts = { deletedWith: scope.broker.volume, ...opts };

    let registerAfter!: Prepared<Outputs>["registerAfter"];
    const checked = new Promise((resolve) => (registerAfter = resolve));
    const dependsOn = checked.then((): pulumi.Resource[] => []);
    if (hasDependencies) dependsOn.catch(() => undefined);
    else opts = { ...opts, dependsOn };
    return { ...part, part, vhost, provider, hasDependencies, scope, opts, registerAfter };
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
