// Creating or updating a `Plumbing` and a `Revision`.

import { setTimeout as sleep } from "node:timers/promises";
import { carryOut } from "../../client/carry-out";
import { readFacts } from "../../client/facts";
import { BrokerError, Management } from "../../client/management";
import { pack, unpack } from "../../client/packing";
import { revisionSteps } from "../../model/change/claim-steps";
import { Owners } from "../../model/change/owners";
import { inTurn, type Step } from "../../model/change/steps";
import type { StackRecord } from "../../model/rabbitmq/definitions";
import { contentsOf, identify, parseIdentity } from "../../model/rabbitmq/identity";
import { digestOf } from "../../model/rabbitmq/record-parts";
import { recordKey, recordsExchange } from "../../model/rabbitmq/records";
import { cached } from "../../model/util/collections";
import { printable, quote } from "../../model/util/text";
import { connect } from "./connect";
import { type Inputs, unpackSteps } from "./inputs";

/** The node that answers may hear of a change a moment after the one that made it. */
const LOOKS = 3;
const BETWEEN_LOOKS = 1000;

/** A component's steps include what it needs of other components. */
const taken = new Map<string, Promise<number>>();

export async function makePlumbing(inputs: Inputs): Promise<void> {
  const { vhost, stack } = inputs;
  const management = connect(inputs);
  const once = ({ does, kind, object, why }: Step, take: () => Promise<number>) =>
    cached(taken, JSON.stringify([management.address, vhost, does, kind, object, why]), take);

  await carryOut(management, vhost, unpackSteps(inputs.steps), once).catch((error: unknown) => {
    const { name } = recordsExchange(stack);
    if (!(
      error instanceof BrokerError &&
      error.fault === "forbidden" &&
      error.message.includes(encodeURIComponent(name))
    ))
      throw error;
    throw new Error(
      `User ${quote(management.access.username)} may not declare the exchange ${quote(name)}, which records ` +
        `what this stack owns in vhost ${quote(vhost)}. Nothing has changed there. ` +
        "Add rabbitmq-topology:.* to the user's configure, write and read permissions.",
    );
  });
}

/** An error here also keeps Pulumi from its deletions, so an old route stays for as long as its successor is missing. */
export async function revise(inputs: Inputs, id: string): Promise<void> {
  const { vhost, stack, component } = inputs;
  const management = connect(inputs);
  const records = await confirm(management, inputs);
  const marking = revisionSteps(new Owners(stack, [], records), component, id);
  await carryOut(management, vhost, inTurn(unpackSteps(inputs.steps), marking));
}

/** Reads the broker until it has all that was to be made, and gives its records. */
async function confirm(
  management: Management,
  { vhost, component, expected = pack([]) }: Inputs,
): Promise<StackRecord[]> {
  const identities = unpack(expected) as string[];
  const isUser = (identity: string) => parseIdentity(identity).kind === "user";
  for (let looks = 1; ; looks++) {
    const { definitions, users } = await readFacts(management, vhost, {
      users: identities.some(isUser),
      plugins: false,
    });
    const held = new Set([
      ...contentsOf(definitions).keys(),
      ...(users?.map(({ name }) => identify("user", name)) ?? identities.filter(isUser)),
      ...(definitions.records ?? []).map(recordKey).map(digestOf),
    ]);
    const [missing] = identities.filter((identity) => !held.has(identity));
    if (missing === undefined) return definitions.records ?? [];
    if (looks === LOOKS) {
      const [what, advice] = isUser(missing)
        ? [printable(missing), "Pulumi goes by its state for users, so run pulumi up --refresh."]
        : [
            missing.includes(" ") ? printable(missing) : "claim",
            "Run pulumi up again. With --target, include its Plumbing.",
          ];
      throw new Error(`The broker lacks the ${what}, which ${printable(component)} declares. ${advice}`);
    }
    await sleep(BETWEEN_LOOKS);
  }
}
