// Shows the rules the plain policies, operator policies, bindings and shovels of the program.

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type * as pulumi from "@pulumi/pulumi";
import {
  besidePlain,
  heldBy,
  OPERATOR_POLICY,
  type Plain,
  type PlainChange,
  POLICY_TYPES,
  routingInputs,
  vhostOfPlain,
} from "../../model/change/plain-overlay";
import { partsOf } from "../../model/change/state";
import { reviewSource } from "../../model/check";
import { addedFindings } from "../../model/check/finding";
import { quote } from "../../model/util/text";
import { isPlugin } from "./hosting";
import { known, knownWithin } from "./inputs";
import { HOLD_POLL, programResources } from "./program";
import { HOW_TO_ACCEPT, stopOnErrors } from "./refusal";
import { currentRun, originOf, type PlainConstruction, planOf } from "./run";
import { absentComponents, stackState, storedPlainResources } from "./stack-state";

/** For inputs, which may be waiting for the component that asks. */
const PATIENCE = 1000;
/** For deployed components that the program may be yet to construct. A new one has nothing to lose. */
const LONGEST_HOLD = 5000;

function inputsOf({ type, name, props }: PlainConstruction): pulumi.Inputs {
  const vhost = props.vhost === undefined ? undefined : originOf(props.vhost as pulumi.Input<string>);
  return routingInputs(type, { name, ...props, vhost });
}

/** In the state, by type and name. */
async function storedPolicies(): Promise<Map<string, Plain>> {
  const plain = await storedPlainResources();
  const stored = (await stackState()).filter(({ urn, type }) => plain.has(urn) || type === OPERATOR_POLICY);
  const policies = stored.filter(({ type, outputs }) => POLICY_TYPES.includes(type) && "policy" in outputs);
  return new Map(policies.map(({ urn, type, outputs }) => [type + partsOf(urn).name, { type, inputs: outputs }]));
}

/** Of the resources of these types, so far. A plugin does not see them. Undefined where there is nothing to tell. */
export async function plainChangeIn(vhost: string, types: string[]): Promise<PlainChange | undefined> {
  const [constructed, stored] = [currentRun().plain.filter(({ type }) => types.includes(type)), await storedPolicies()];
  if (isPlugin() || constructed.length + stored.size === 0) return undefined;
  const told = new Map<string, Plain>();
  await Promise.all(
    constructed.map(async (one) => {
      const inputs = await knownWithin(PATIENCE, inputsOf(one));
      if (inputs) told.set(one.type + one.name, { type: one.type, inputs });
    }),
  );
  const present = new Set(programResources().map(({ type, name }) => type + name));
  const was = [...stored].flatMap(([key, one]) => (told.has(key) || !present.has(key) ? one : []));
  return { was: heldBy(was, vhost), is: heldBy([...told.values()], vhost) };
}

/** Pulumi would make a policy while the components are still being checked, so one that is new or edited waits here. */
export async function holdPolicy(construction: PlainConstruction): Promise<void> {
  const { type, name } = construction;
  const inputs = POLICY_TYPES.includes(type) && (await known(inputsOf(construction)));
  if (!inputs) return;
  const [policy, stored] = [{ type, inputs }, (await storedPolicies()).get(type + name)];
  const vhost = vhostOfPlain(policy);
  if (stored && isDeepStrictEqual(heldBy([stored], vhost), heldBy([policy], vhost))) return;

  // Not until the program's end, since it may construct a component from this policy's outputs.
  for (const deadline = Date.now() + LONGEST_HOLD; Date.now() < deadline && (await absentComponents()).length > 0;)
    await sleep(HOLD_POLL);
  const run = currentRun();
  if (run.refusal) throw run.refusal;
  for (const [given, { members }] of [...run.brokers.values()].flatMap(({ vhosts }) => [...vhosts])) {
    if ((await knownWithin(PATIENCE, given)) !== vhost) continue;
    const plan = planOf(vhost, members);
    const [alone = [], beside = []] = [[], [policy]].map(
      (plain) => reviewSource({ definitions: besidePlain(plan, plain), plan }).findings,
    );
    const caused = addedFindings(alone, beside);
    stopOnErrors(`This run was stopped before Pulumi deployed ${quote(name)}`, caused, HOW_TO_ACCEPT);
  }
}
