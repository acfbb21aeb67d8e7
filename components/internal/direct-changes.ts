// What an `up` does on the broker itself, before Pulumi's first step and after its last creation.

import { setTimeout as sleep } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import {
  createBinding,
  createObject,
  createRecord,
  deleteBinding,
  deleteBindings,
  deletePermissions,
  deletePolicy,
  deleteRecords,
} from "../../client/changes";
import { BrokerError, type Management } from "../../client/management";
import { readDefinitions } from "../../client/read";
import { freshSamples } from "../../client/statistics";
import { undeployed } from "../../model/change/drift";
import type { Forwarding, Replacement } from "../../model/change/replacement";
import type { Part } from "../../model/change/succession";
import type { Transition } from "../../model/change/transition";
import type { PlannedObject } from "../../model/plan/planner";
import { bindingIdentity, type Definitions } from "../../model/rabbitmq/definitions";
import { recordBinding, recordsExchange, type StackRecord } from "../../model/rabbitmq/records";
import type { RoutingNode } from "../../model/rabbitmq/routing/vhost";
import { cached } from "../../model/util/collections";
import { quote } from "../../model/util/text";
import { known } from "./inputs";
import type { Verdict } from "./judge";
import { refusal, stopOnErrors } from "./refusal";
import { currentRun } from "./scope";

/** The node that answers may hear of a change a moment after the one that made it. */
const LOOKS = 3;
const BETWEEN_LOOKS = 1000;
const DEAD_LETTER_WAIT = 40_000;

const readings = new WeakMap<Transition, { current: Promise<unknown>; next?: Promise<Definitions> }>();

/** A reading that begins after this call. Components that end at about the same time share one. */
function readAgain(management: Management, transition: Transition): Promise<Definitions> {
  const reading = readings.get(transition) ?? { current: Promise.resolve() };
  readings.set(transition, reading);
  const read = () => {
    reading.next = undefined;
    return (reading.current = readDefinitions(management, transition.situation.vhost));
  };
  return (reading.next ??= reading.current.then(read, read));
}

async function inUpdate(
  verdict: Verdict | undefined,
  step: (management: Management, vhost: string, transition: Transition) => Promise<void>,
): Promise<void> {
  if (verdict?.management === undefined || pulumi.runtime.isDryRun()) return;
  await step(verdict.management, verdict.transition.situation.vhost, verdict.transition).catch((error: unknown) => {
    throw error instanceof BrokerError ? refusal(error.message) : error;
  });
}

const begun = new WeakMap<Transition, Promise<void>>();

/** The provider would fail with a bare 401, part way through the run. Only an administrator can ask for a user's rights. */
async function tryRecords(management: Management, { situation, owners }: Transition): Promise<void> {
  if (!situation.broker?.hasVhost || situation.plan.objects.length === 0 || owners.ours.length > 0) return;
  const exchange = recordsExchange(situation.stack);
  await createObject(management, situation.vhost, { kind: "exchange", object: exchange }).catch((error: unknown) => {
    if (!(error instanceof BrokerError && error.fault === "forbidden")) throw error;
    throw refusal(
      `User ${quote(management.access.username)} may not declare the exchange ${quote(exchange.name)}, which records ` +
        `what this stack owns in vhost ${quote(situation.vhost)}. Nothing has changed there. ` +
        "Add rabbitmq-topology:.* to the user's configure, write and read permissions.",
    );
  });
}

/** Only by the run's first reading of a vhost. A later one may have come while a record was being written. */
async function removeLooseParts(management: Management, { situation }: Transition): Promise<void> {
  const { stack, vhost, broker } = situation;
  const loose = broker?.definitions.looseParts?.filter(({ source }) => source === recordsExchange(stack).name) ?? [];
  await cached(currentRun().tidied, JSON.stringify([management.address, vhost]), () =>
    deleteBindings(management, vhost, loose),
  );
}

export function beginRun(part: Part, verdict: Verdict | undefined): Promise<void> {
  return inUpdate(verdict, async (management, vhost, transition) => {
    await cached(begun, transition, async () => {
      await tryRecords(management, transition);
      await removeLooseParts(management, transition);
      await endForwarding(management, vhost, transition.resumed);
    });
    for (const route of transition.routesToRemoveFirst(part)) await deleteBinding(management, vhost, route);
    for (const binding of transition.bindingsToRestore(part)) await createBinding(management, vhost, binding);
  });
}

/** An error here also keeps Pulumi from its deletions, so an old route stays for as long as its successor is missing. */
export function endRun(
  part: Part,
  verdict: Verdict,
  children: Map<PlannedObject, pulumi.CustomResource>,
): Promise<void> {
  return inUpdate(verdict, async (management, vhost, transition) => {
    // What `--target` skips has no id.
    const ids = await Promise.all([...children.values()].map(({ id }) => known(id)));
    const made = [...children.keys()]
      .filter((planned, index) => ids[index] && !(planned.kind === "binding" && transition.awaits(planned.object)))
      .map((planned) => transition.asDeployed(planned));

    let live = await readAgain(management, transition);
    let missing = undeployed(part.plan, made, live);
    for (let looks = 1; looks < LOOKS && missing.length > 0; looks++) {
      await sleep(BETWEEN_LOOKS);
      live = await readAgain(management, transition);
      missing = undeployed(part.plan, made, live);
    }
    stopOnErrors(
      `The broker does not have all that ${quote(part.name)} declares`,
      missing,
      "Pulumi goes by its state, and so a plain up does not put these back.",
    );
    if (ids.some((id) => !id)) return;

    for (const replacement of transition.replacementsBy(part)) await forward(management, vhost, replacement);
    await awaitDeadLetters(management, vhost, transition.endsParkingOf(part), "parking");
    for (const { kind, object } of transition.objectsToRemoveLast(part)) {
      if (kind === "binding") await deleteBinding(management, vhost, object);
      else if (kind === "policy") await deletePolicy(management, vhost, object.name);
      else if (kind === "permissions") await deletePermissions(management, vhost, object.name);
    }
    await keepRecords(management, transition, part, live);
  });
}

async function forward(management: Management, vhost: string, { bridges, policy, swings }: Replacement): Promise<void> {
  for (const bridge of bridges) await createBinding(management, vhost, bridge);
  await createObject(management, vhost, { kind: "policy", object: policy });
  for (const { from, to } of swings) {
    await createBinding(management, vhost, to);
    await deleteBinding(management, vhost, from);
  }
}

/** Before anything else, since the queue that it forwards to may be about to forward to it. */
async function endForwarding(management: Management, vhost: string, forwardings: Forwarding[]): Promise<void> {
  await awaitDeadLetters(
    management,
    vhost,
    forwardings.flatMap(({ old, bridges }) => (old.isAtLeastOnce && bridges.length === 0 ? old : [])),
    "forwarding",
  );
  for (const { policy, bridges } of forwardings) {
    await deletePolicy(management, vhost, policy.name);
    for (const bridge of bridges) await deleteBinding(management, vhost, bridge);
  }
}

/** A queue drops the dead letters that it holds when its policy goes. */
async function awaitDeadLetters(
  management: Management,
  vhost: string,
  queues: RoutingNode[],
  ending: "parking" | "forwarding",
): Promise<void> {
  const deadline = Date.now() + DEAD_LETTER_WAIT;
  for (let holding = queues; holding.length > 0;) {
    const samples = await freshSamples(management, vhost, holding, deadline - Date.now());
    holding = holding.filter(({ name }) => samples.get(`queue ${name}`)?.deadLetters !== 0);
    if (holding[0] === undefined) return;
    if (Date.now() >= deadline) {
      throw refusal(
        `Queue ${quote(holding[0].name)} may hold dead letters that no queue has taken yet, which ending its ${ending} would drop. ` +
          `It keeps its ${ending}. Run up again once status shows none stuck.`,
      );
    }
    // A queue that is out of service answers at once.
    await sleep(BETWEEN_LOOKS);
  }
}

/** Records are no resources, which would slow every run and fill its preview. They go with their exchange. */
async function keepRecords(
  management: Management,
  transition: Transition,
  part: Part,
  live: Definitions,
): Promise<void> {
  const { stack, vhost } = transition.situation;
  const identityOf = (record: StackRecord) => bindingIdentity(recordBinding(record));
  const held = new Set(live.records?.map(identityOf));
  const missing = transition.recordsToKeep(part).filter((record) => !held.has(identityOf(record)));

  if (missing.length > 0) await createObject(management, vhost, { kind: "exchange", object: recordsExchange(stack) });
  for (const record of missing) await createRecord(management, vhost, record);
  await deleteRecords(management, vhost, transition.recordsToRemove(part));
}
