// Keeps Pulumi from replacing a plain resource whose object a component needs. It would delete the object as soon as
// the resource is registered, so each plain resource waits until its inputs have been compared with the state.

import { AsyncLocalStorage } from "node:async_hooks";
import * as pulumi from "@pulumi/pulumi";
import { accessForProvider } from "../../client/access";
import { readDepths } from "../../client/depths";
import { Management, unless } from "../../client/management";
import { BEARING_TYPES } from "../../model/change/plain-overlay";
import {
  isRabbitmqType,
  namingIt,
  neededBy,
  type PlainResource,
  plainResource,
  whyReplaced,
} from "../../model/change/plain-resources";
import { reviewDeletions } from "../../model/check";
import { quote } from "../../model/util/text";
import { isInline } from "./hosting";
import { known, knownWithin } from "./inputs";
import { holdPolicy } from "./plain-routing";
import { programEnd, programResources, urnsOf, within } from "./program";
import { providerSettings } from "./provider-access";
import { stopOnErrors } from "./refusal";
import { currentRun, isOurChild, type PlainConstruction, planOf } from "./run";
import { storedComponentsOfRun, storedPlainResources } from "./stack-state";

/** How long an edit waits for components that the program may be yet to construct, unless it ends sooner. */
const PATIENCE = { forNew: 5000, forDeployed: 60_000 };

const isWatched = (type: string) => isRabbitmqType(type) || BEARING_TYPES.includes(type);

async function admit(
  resource: pulumi.Resource,
  construction: PlainConstruction,
  opts: pulumi.ResourceOptions,
): Promise<string[]> {
  currentRun().plain.push(construction);
  const ignored = await review(resource, construction.props, opts);
  await holdPolicy(construction);
  return ignored;
}

export function watchPlainResources(): void {
  pulumi.runtime.registerStackTransformation(({ resource, type, name, props, opts }) => {
    if (!isWatched(type) || opts.id || opts.urn || isOurChild(opts.parent, name)) return undefined;
    // The SDK reads this list only once `dependsOn` has resolved.
    const ignoreChanges = [...(opts.ignoreChanges ?? [])];
    const dependsOn = admit(resource, { type, name, props }, opts).then((ignored) => {
      ignoreChanges.push(...ignored);
      return opts.dependsOn ?? [];
    }) as Promise<pulumi.Resource[]>;
    return { props, opts: { ...opts, dependsOn, ignoreChanges } };
  });

  // Only the engine can still hold back what came before the first component. That slows every resource, so it is not the rule.
  const earlier = isInline() ? programResources().filter(({ type }) => isWatched(type)) : [];
  if (earlier.length === 0) return;
  // The engine's call comes from outside the run's context.
  const inRun = AsyncLocalStorage.snapshot();
  pulumi.runtime.registerResourceTransform(async ({ type, name, props, opts }) => {
    const found = earlier.find((one) => one.type === type && one.name === name);
    const ignored = found ? await inRun(admit, found.resource, { type, name, props }, opts) : [];
    if (ignored.length === 0) return undefined;
    return { props, opts: { ...opts, ignoreChanges: [...(opts.ignoreChanges ?? []), ...ignored] } };
  });
}

/** Those that the state lacks, and whose inputs are known in time. */
export async function newPlainResources(milliseconds: number): Promise<PlainResource[]> {
  const stored = new Set(
    [...(await storedPlainResources()).values()].map(({ type, logicalName }) => type + logicalName),
  );
  const fresh = currentRun().plain.filter(({ type, name }) => isRabbitmqType(type) && !stored.has(type + name));
  const reading = fresh.map(async ({ type, props }) => {
    const outputs = await knownWithin(milliseconds, props);
    return outputs ? plainResource({ urn: "", type, outputs }) : [];
  });
  return (await Promise.all(reading)).flat();
}

/**
 * Throws a refusal, or gives the inputs whose changes Pulumi must ignore. Those are settings that the user has not edited,
 * which would otherwise be replaced for the type that the broker added, or for what a refresh in this run has found.
 */
async function review(
  resource: pulumi.Resource,
  props: pulumi.Inputs,
  opts: pulumi.ResourceOptions,
): Promise<string[]> {
  const all = await storedPlainResources();
  const [stored] = all.size > 0 ? (await urnsOf(resource)).flatMap((urn) => all.get(urn) ?? []) : [];
  // What a preview does not know yet, `up` will.
  const inputs: pulumi.Inputs | undefined = stored && (await known(props));
  if (stored === undefined || inputs === undefined) return [];

  const edits = whyReplaced(stored, inputs, opts.ignoreChanges);
  if (edits.length > 0) await refuseIfNeeded(stored, edits, resource.getProvider(stored.type));
  return edits.length === 0 && "settings" in stored.outputs ? ["settings"] : [];
}

async function refuseIfNeeded(stored: PlainResource, edits: string[], provider?: pulumi.ProviderResource) {
  const { members: constructed, brokers } = currentRun();
  const deployed = await storedComponentsOfRun();
  const all = [...(await storedPlainResources()).values()];
  const isAwaited = deployed.some(({ name }) => !constructed.some((member) => member.name === name));
  await within(isAwaited ? PATIENCE.forDeployed : PATIENCE.forNew, programEnd());

  for (const [given, { members }] of [...brokers.values()].flatMap(({ vhosts }) => [...vhosts])) {
    // An output may be waiting for this very resource.
    const before = deployed.find(({ name }) => name === members[0]?.name)?.outputs.vhost as string | undefined;
    const told = typeof given === "string" ? given : before;
    const vhost = stored.vhost ?? told ?? "";
    const plan = planOf(vhost, members);
    const needed = neededBy(plan, told, [stored, ...namingIt(stored, all)]);
    if (needed.length === 0) continue;
    const access = await providerSettings(provider)
      .then((settings) => settings && accessForProvider(settings))
      .catch(unless("address"));
    const deletions = needed.map(async (one) => ({
      ...one,
      edits: one === stored ? edits : [`its arguments name the ${stored.description}, whose resource is replaced`],
      depths: await readDepths(access && new Management(access), vhost, one.object),
    }));
    const errors = reviewDeletions(plan, await Promise.all(deletions));
    stopOnErrors(
      `This run was stopped before Pulumi replaced ${quote(stored.logicalName)}`,
      errors,
      "Nothing was deleted.",
    );
  }
}
