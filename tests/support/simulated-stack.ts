// A stack and a broker as plain data, and a run as the steps that Pulumi and the program would take.
// It lets a test stop a run in any order that Pulumi may choose, which the real engine cannot be made to do.

import { isDeepStrictEqual } from "node:util";
import { guardedGroup, guardKey, objectKey, RECORDS_KEY } from "../../model/change/logical-names";
import { noteFor } from "../../model/change/note";
import { plainResources } from "../../model/change/plain-resources";
import { GUARD_TYPE, storedComponents, typeToken } from "../../model/change/state";
import { summarize } from "../../model/change/summary";
import { Transition } from "../../model/change/transition";
import { planTopology } from "../../model/plan";
import { combinePlans } from "../../model/plan/combine";
import { definitionsOf, identityOf } from "../../model/plan/planner";
import { recordBinding, recordOf, recordsExchange, stackOfExchange } from "../../model/rabbitmq/records";

const TOPOLOGY = typeToken("Topology");
const urnOf = (types, name) => `urn:pulumi:test::project::${types}::${name}`;

function resourceOf(component, key, content) {
  const { kind, object } = content ?? {};
  const type = kind ? `rabbitmq:index/${kind}:${kind[0].toUpperCase()}${kind.slice(1)}` : GUARD_TYPE;
  const fields = kind && { ...object, vhost: "/" };
  const outputs = kind && { ...fields, settings: fields, policy: fields, permissions: fields, user: object.name };
  return { urn: urnOf(`${TOPOLOGY}$${type}`, `${component}:${key}`), type, outputs: outputs ?? {} };
}

/** Objects by their identities. */
export class SimulatedBroker extends Map {
  put(content) {
    return this.set(identityOf(content), { kind: content.kind, object: content.object, identity: identityOf(content) });
  }

  get definitions() {
    const all = [...this.values()];
    const isRecord = ({ kind, object }) =>
      stackOfExchange(kind === "binding" ? object.source : object.name) !== undefined;
    const records = all.flatMap(({ kind, object }) => (kind === "binding" && recordOf(object)) || []);
    return {
      ...definitionsOf(
        "/",
        all.filter((one) => !isRecord(one)),
        [],
        "4.3.6",
      ),
      isLive: true,
      records,
    };
  }

  get facts() {
    const users = [...this.values()].filter(({ kind }) => kind === "user").map(({ object }) => object);
    const exchangeTypes = ["direct", "fanout", "headers", "topic"];
    return {
      definitions: this.definitions,
      hasVhost: true,
      vhostHasSettings: false,
      exchangeTypes,
      users,
      deployer: "guest",
    };
  }

  /** A copy, after these steps. */
  after(steps) {
    const broker = new SimulatedBroker(this);
    for (const step of steps) step.apply?.(broker);
    return broker;
  }
}

const putting = (content) => ({ title: `put ${identityOf(content)}`, apply: (broker) => broker.put(content) });
const deleting = (content) => ({
  title: `delete ${identityOf(content)}`,
  apply: (broker) => broker.delete(identityOf(content)),
});
const recording = (record) => ({ kind: "binding", object: recordBinding(record) });

export class SimulatedStack {
  state = [];
  /** By identity, what each resource waited for in the last run. Pulumi deletes by that. */
  private dependencies = new Map();

  constructor(
    readonly broker = new SimulatedBroker(),
    readonly name = "org/project/a",
  ) {}

  /** `waitsFor` replaces the run's own order. */
  preview(topologies, waitsFor = undefined) {
    const parts = Object.entries(topologies).map(([name, args]) => ({
      type: TOPOLOGY,
      name,
      plan: planTopology(name, args),
      batch: "",
    }));
    const plan = combinePlans(
      "/",
      parts.map((part) => part.plan),
    );
    const state = storedComponents(this.state);
    const transition = new Transition({
      stack: this.name,
      vhost: "/",
      provider: "",
      parts,
      constructed: parts,
      plan,
      state,
      plain: plainResources(this.state, state),
      broker: this.broker.facts,
    });
    const findings = transition.review();
    const errors = findings.filter(({ level }) => level === "error").map(({ rule, name }) => `${rule} ${name}`);
    const order = (planned) => (waitsFor ? waitsFor(planned, plan) : transition.order.waitsFor(planned));
    return {
      transition,
      findings,
      errors,
      order,
      steps: () => this.steps(transition, order),
      lines: () => summarize(transition),
    };
  }

  /** Deploys, unless there are errors. */
  up(topologies, waitsFor = undefined) {
    const run = this.preview(topologies, waitsFor);
    if (run.errors.length > 0) return run;
    for (const step of run.steps()) step.apply?.(this.broker);
    this.state = this.stateAfter(run.transition);
    const { objects } = run.transition.situation.plan;
    this.dependencies = new Map(
      objects.map((planned) => [planned.identity, run.order(planned).map(({ identity }) => identity)]),
    );
    return run;
  }

  /** In one valid order. Each has `after`, the steps that must come before it. */
  private steps(transition, order) {
    const { parts } = transition.situation;
    const steps = [];
    const add = (step, after) => steps[steps.push({ ...step, after: [...after] }) - 1];
    const inTurn = (list, first) => list.reduce((earlier, step) => [add(step, earlier)], first);

    const begun = new Map(
      parts.map((part) => [
        part,
        inTurn(
          [
            ...transition.resumed.flatMap(({ policy, bridges }) => [
              deleting({ kind: "policy", object: policy }),
              ...bridges.map((object) => deleting({ kind: "binding", object })),
            ]),
            ...transition.routesToRemoveFirst(part).map((object) => deleting({ kind: "binding", object })),
            ...transition.bindingsToRestore(part).map((object) => putting({ kind: "binding", object })),
          ],
          [],
        ),
      ]),
    );
    const partOf = new Map(parts.flatMap((part) => part.plan.objects.map((planned) => [planned, part])));
    const made = new Map();
    const make = (planned) => {
      if (made.has(planned)) return made.get(planned);
      const part = partOf.get(planned);
      const stored = transition.succession.resources.get(part).get(objectKey(planned))?.content;
      const wanted = transition.asDeployed(planned);
      const isSame =
        isDeepStrictEqual(stored?.object, wanted.object) ||
        (planned.kind === "binding" && transition.awaits(planned.object));
      const replaced = stored && identityOf(stored) !== planned.identity ? [deleting(stored)] : [];
      const [last] = inTurn(isSame ? [{}] : [...replaced, putting(wanted)], [
        ...begun.get(part),
        ...order(planned).map(make),
      ]);
      return made.set(planned, last).get(planned);
    };
    for (const planned of partOf.keys()) make(planned);

    const created = [...steps];
    const forwarding = ({ bridges, policy, swings }) => [
      ...bridges.map((object) => putting({ kind: "binding", object })),
      putting({ kind: "policy", object: policy }),
      ...swings.flatMap(({ from, to }) => [
        putting({ kind: "binding", object: to }),
        deleting({ kind: "binding", object: from }),
      ]),
    ];
    for (const part of parts)
      inTurn(
        [...transition.replacementsBy(part).flatMap(forwarding), ...transition.objectsToRemoveLast(part).map(deleting)],
        created,
      );
    const records = parts.flatMap((part) => [
      ...transition.recordsToKeep(part).map((record) => putting(recording(record))),
      ...transition.recordsToRemove(part).map((record) => deleting(recording(record))),
    ]);
    const ended = add({ apply: (broker) => records.forEach((step) => step.apply(broker)) }, steps);

    const doomed = transition.departures.filter(
      ({ fate, needsRelease, child }) => fate === "delete" && !needsRelease && !child.record,
    );
    const reaches = (from, to) => (this.dependencies.get(from) ?? []).some((next) => next === to || reaches(next, to));
    const removed = new Map();
    const remove = ({ child }) => {
      const dependents = doomed.filter((other) => reaches(other.child.identity, child.identity));
      if (!removed.has(child)) removed.set(child, add(deleting(child.content), [ended, ...dependents.map(remove)]));
      return removed.get(child);
    };
    doomed.forEach(remove);
    return steps;
  }

  private stateAfter(transition) {
    return transition.situation.parts.flatMap((part, index) => {
      const { name, plan } = part;
      const groups = [...new Set(plan.objects.map(({ group }) => group))];
      const released = transition.releases(part);
      const note = noteFor(transition, part, [...released.keys()]);
      return [
        { urn: urnOf(TOPOLOGY, name), type: TOPOLOGY, outputs: { vhost: "/", note } },
        ...(index === 0
          ? [resourceOf(name, RECORDS_KEY, { kind: "exchange", object: recordsExchange(this.name) })]
          : []),
        ...plan.objects
          .filter((planned) => this.broker.has(planned.identity))
          .map((planned) => resourceOf(name, objectKey(planned), transition.asDeployed(planned))),
        ...groups.map((group) => resourceOf(name, guardKey(guardedGroup(plan)(group)), undefined)),
        ...[...released].map(([key, { child }]) => resourceOf(name, key, child.content)),
      ];
    });
  }
}
