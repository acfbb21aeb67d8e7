// What a component writes in the stack's records: its claim before its objects, and what it gives up after them.

import type { Binding, Definitions, StackRecord } from "../rabbitmq/definitions";
import { identify, identityOf, identityOfBinding, parseIdentity } from "../rabbitmq/identity";
import { awaitingRecord, recordKey, recordsExchange } from "../rabbitmq/records";
import { followsDelays } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import { without } from "../util/collections";
import { nodeWith } from "./fates";
import { type Component, objectsIn, Owners } from "./owners";
import { inTurn, recordSteps, type Step, step } from "./steps";

/** For the whole vhost, before any claim. */
export function preparingSteps({ live, owners, formerNames, createsVhost }: Preparing): Step[] {
  const exchangeOf = (stack: string) => ({ kind: "exchange", object: recordsExchange(stack) }) as const;
  const renamed = formerNames.filter((name) => live.records?.some(({ stack }) => stack === name));
  const vhost = { kind: "vhost", object: { name: live.vhost } } as const;
  const loose = live.looseParts?.filter(({ source }) => source === recordsExchange(owners.stack).name) ?? [];
  return inTurn(
    createsVhost ? [step({ does: "put", ...vhost }, "declared")] : [],
    owners.ours.length === 0 || renamed.length > 0
      ? [step({ does: "put", ...exchangeOf(owners.stack) }, "bookkeeping")]
      : [],
    loose.map((object) => step({ does: "delete", kind: "binding", object }, "bookkeeping")),
    recordSteps("put", createsVhost ? [owners.record("created", [identify("vhost", live.vhost)])] : []),
    recordSteps("put", renamed.length > 0 ? owners.ours : []),
    renamed.map((name) => step({ does: "delete", ...exchangeOf(name) }, "bookkeeping")),
  );
}

interface Preparing {
  live: Definitions;
  owners: Owners;
  formerNames: string[];
  createsVhost: boolean;
}

/** `awaiting` are the bindings whose exchange does not exist yet. */
export function claimSteps(
  component: Component,
  owners: Owners,
  before: VhostIndex,
  awaiting: Binding[],
): { first: Step[]; last: Step[] } {
  const { id, plan } = component;
  const claim = owners.claimOf(component);
  const [current, claimed] = [new Set(claim.map(recordKey)), objectsIn(claim)];
  const held = new Set(owners.ours.map(recordKey));
  const waits = awaiting.map((binding) => awaitingRecord(owners.stack, binding.source, identityOfBinding(binding)));
  const missing = [...claim, ...waits].filter((record) => !held.has(recordKey(record)));
  const contested = [...claimed].filter((one) => !owners.isOurs(one) && parseIdentity(one).kind !== "permissions");

  const overlaps = ({ objects }: StackRecord) => objects.some((one) => claimed.has(one));
  const outdated = owners
    .saying("owns")
    .filter((record) => (record.component ?? (overlaps(record) && id)) === id && !current.has(recordKey(record)));
  const givenUp = outdated.filter(({ objects }) => objects.some((one) => !claimed.has(one)));

  // Declaring an object again ends its retirement, and so does referring to it. The sweep sees to the rest of its unit.
  const referred = new Set<string>(plan.definitions.references.map(identityOf));
  const isBack = (one: string) => claimed.has(one) && parseIdentity(one).kind !== "policy";
  const resumed = owners
    .saying("retired")
    .filter(({ objects }) => objects.some((one) => isBack(one) || referred.has(one)));
  const isLeft = (one: string) => !claimed.has(one) && !followsDelays(nodeWith(before, one)?.marker?.role);
  const remnants = resumed
    .filter(({ objects }) => objects.some(isBack) && objects.some(isLeft))
    .map(({ objects }) => owners.record("leaving", objects, { component: id, protect: false }));
  const answered = owners
    .saying("awaits")
    .filter(({ objects: [source = ""] }) => referred.has(source) && before.exchanges.has(parseIdentity(source).name));

  return {
    first: inTurn(
      missing.length > 0 ? [step({ does: "claim", kind: "records", object: missing, contested }, "bookkeeping")] : [],
      recordSteps("put", remnants),
      recordSteps("delete", [...without(outdated, givenUp), ...resumed, ...answered]),
    ),
    last: inTurn(
      recordSteps(
        "put",
        givenUp.map((record) => ({ ...record, says: "leaving", component: id })),
      ),
      recordSteps("delete", givenUp),
    ),
  };
}

/** By this record an old `Revision` knows that it was replaced, and that its component has not gone. */
export function revisionSteps(owners: Owners, component: string, revision: string): Step[] {
  const own = owners.saying("deployed").filter((record) => record.component === component);
  const others = own.filter((record) => record.revision !== revision);
  return inTurn(
    recordSteps("put", own.length > others.length ? [] : [owners.record("deployed", [], { component, revision })]),
    recordSteps("delete", others),
  );
}
