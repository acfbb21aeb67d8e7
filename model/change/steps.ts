// A run is one list of steps. `Plumbing` and `Revision` carry it out, and the summary, `diff` and the rules read it.

import type { Content, Definitions, ObjectsByKind, StackRecord } from "../rabbitmq/definitions";
import { contentsOf, endsOf, identityOf } from "../rabbitmq/identity";
import { recordKey, stackOfExchange } from "../rabbitmq/records";

type Target = Content | { kind: "records"; object: StackRecord[] } | { kind: "vhost"; object: { name: string } };

export type Action =
  | ({ does: "put" | "delete" } & Target)
  /** Writes records, and fails if another stack has claimed one of the `contested` objects meanwhile. */
  | { does: "claim"; kind: "records"; object: StackRecord[]; contested: string[] }
  /** Waits until the queue holds no dead letters, which it would drop when its policy goes. */
  | { does: "drain"; kind: "queue"; object: { name: string } };

type Reason =
  /** It is new or edited. */
  | "declared"
  /** The stack has claimed it before, and the broker lacks it. */
  | "restored"
  /** A managed service may add keys to a policy again, so this is no reason for a run. */
  | "tidied"
  /** An exchange gets other settings, and its bindings come back. */
  | "replaced"
  | "stale"
  | "forwarding"
  /** A policy that stands in for one that no longer applies. */
  | "cover"
  /** It has left the declaration. */
  | "left"
  | "forced"
  | "bookkeeping";

export type Step = Action & {
  why: Reason;
  /** The steps that it waits for. They come before it in the list. */
  after: Step[];
  /** It lets messages into what it waits for, so any new quorum queue there must first be on disk. */
  opens?: boolean;
};

export const step = (action: Action, why: Reason, after: Step[] = []): Step => ({ ...action, why, after });

/** None for no records. */
export function recordSteps(does: "put" | "delete", object: StackRecord[], after: Step[] = []): Step[] {
  return object.length === 0 ? [] : [step({ does, kind: "records", object }, "bookkeeping", after)];
}

/** Each list waits for the one before it. */
export function inTurn(...lists: Step[][]): Step[] {
  const present = lists.filter((list) => list.length > 0);
  for (const [at, list] of present.entries())
    for (const one of list) one.after = [...one.after, ...(present[at - 1] ?? [])];
  return present.flat();
}

/** These steps and all that they wait for, in an order in which they can be taken. */
export function withPrerequisites(steps: Step[]): Step[] {
  const ordered = new Set<Step>();
  function visit(one: Step): void {
    if (ordered.has(one)) return;
    one.after.forEach(visit);
    ordered.add(one);
  }
  steps.forEach(visit);
  return [...ordered];
}

/** The vhost once these steps have been taken. */
export function afterSteps(live: Definitions, steps: Step[]): Definitions {
  if (steps.length === 0) return live;
  const contents = contentsOf(live);
  const records = new Map(live.records?.map((record) => [recordKey(record), record]));
  const deleted = new Set<string>();
  for (const one of steps) {
    if (one.does === "drain" || one.kind === "vhost") continue;
    if (one.kind === "records") {
      for (const record of one.object) {
        if (one.does === "delete") records.delete(recordKey(record));
        else records.set(recordKey(record), record);
      }
    } else if (one.kind === "exchange" && stackOfExchange(one.object.name) !== undefined) {
      const gone = one.does === "delete" ? stackOfExchange(one.object.name) : undefined;
      for (const [key, { stack }] of records) if (stack === gone) records.delete(key);
    } else if (one.does === "delete") {
      contents.delete(identityOf(one));
      if (one.kind === "queue" || one.kind === "exchange") deleted.add(identityOf(one));
    } else contents.set(identityOf(one), one);
  }
  // A queue or an exchange takes its bindings with it.
  const remade = new Set<object>(steps.filter((one) => one.does === "put" && one.kind === "binding"));
  const left = [...contents.values()].filter(
    (one) => one.kind !== "binding" || remade.has(one) || !endsOf(one.object).some((end) => deleted.has(end)),
  );
  const all = <Kind extends Content["kind"]>(kind: Kind) =>
    left.flatMap((one) => (one.kind === kind ? (one.object as ObjectsByKind[Kind]) : []));
  const [exchanges, queues, bindings, policies] = [all("exchange"), all("queue"), all("binding"), all("policy")];
  return { ...live, exchanges, queues, bindings, policies, records: [...records.values()] };
}

/** The identities of the queues, exchanges, bindings, policies and users that these steps make or change. */
export function putBy(steps: Step[]): string[] {
  return steps.flatMap((one) => {
    if (one.does !== "put" || one.kind === "records" || one.kind === "vhost") return [];
    if (one.kind === "permissions" || one.kind === "setting") return [];
    return one.why === "bookkeeping" ? [] : identityOf(one);
  });
}
