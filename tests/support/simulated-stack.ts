// A stack and a broker as plain data, on which a test can take a run's steps and stop anywhere. The steps are the real ones.
// Only the order of the resources that carry them out is modelled here.

import { revisionSteps } from "../../model/change/claim-steps";
import { absences } from "../../model/change/gone";
import { Owners } from "../../model/change/owners";
import { afterSteps } from "../../model/change/steps";
import { summarize } from "../../model/change/summary";
import { sweepAlone, Transition } from "../../model/change/transition";
import { REMOVAL_RULES } from "../../model/check/rules/changes";
import { planTopology } from "../../model/plan";
import { combinePlans } from "../../model/plan/combine";
import { emptyDefinitions } from "../../model/rabbitmq/definitions";
import { contentsOf, identityOf } from "../../model/rabbitmq/identity";
import { stackOfExchange } from "../../model/rabbitmq/records";

/** Undefined for a step that changes only the records. */
export function titleOf(step) {
  if (step.kind === "records" || step.does === "drain" || stackOfExchange(step.object.name ?? "")) return undefined;
  return `${step.does} ${step.kind === "vhost" ? "vhost" : identityOf(step)}`;
}

export class SimulatedBroker {
  constructor(
    public definitions = { ...emptyDefinitions("/"), version: "4.3.6", isLive: true, records: [] },
    /** Users and permissions, by identity. */
    readonly people = new Map(),
  ) {}

  get(identity) {
    return contentsOf(this.definitions).get(identity) ?? this.people.get(identity);
  }

  keys() {
    return [...contentsOf(this.definitions).keys()];
  }

  take(steps) {
    this.definitions = afterSteps(this.definitions, steps);
    for (const step of steps.filter(({ kind }) => kind === "user" || kind === "permissions")) {
      if (step.does === "put") this.people.set(identityOf(step), step);
      else this.people.delete(identityOf(step));
    }
    return this;
  }

  put(content) {
    return this.take([{ does: "put", ...content }]);
  }

  delete(identity) {
    return this.take([{ ...this.get(identity), does: "delete" }]);
  }

  get facts() {
    const users = [...this.people.values()].filter(({ kind }) => kind === "user").map(({ object }) => object);
    const exchangeTypes = ["direct", "fanout", "headers", "topic"];
    return { definitions: this.definitions, hasVhost: true, exchangeTypes, users, deployer: "guest" };
  }

  /** A copy, after these steps. */
  after(steps) {
    return new SimulatedBroker(this.definitions, new Map(this.people)).take(steps);
  }
}

const errorsIn = (findings) =>
  findings.filter(({ level }) => level === "error").map(({ rule, name }) => `${rule} ${name}`);

export class SimulatedStack {
  /** The components that the state has, each with its `forceDestroy`. */
  stored = new Map<string, boolean>();
  /** By identity, the names of its plain resources. */
  plain = new Map<string, string>();

  constructor(
    readonly broker = new SimulatedBroker(),
    public name = "org/project/a",
    readonly formerNames = [],
  ) {}

  /** As the last look judges it, when the whole program is known. */
  preview(topologies) {
    const components = Object.entries(topologies).map(([name, args]) => ({
      id: `Topology ${name}`,
      plan: planTopology(name, args),
    }));
    const { name: stack, formerNames } = this;
    const owners = new Owners(stack, formerNames, this.broker.definitions.records);
    const { abandoned } = absences(owners, components, new Set(this.stored.keys()));
    const dropped = [...this.stored].filter(([id]) => !components.some((one) => one.id === id));
    const transition = new Transition({
      stack,
      formerNames,
      components,
      plan: combinePlans(
        "/",
        components.map(({ plan }) => plan),
      ),
      gone: new Map([...dropped, ...abandoned.map((id) => [id, false])]),
      plain: this.plain,
      broker: this.broker.facts,
    });
    const findings = transition.review();
    return {
      transition,
      findings,
      errors: errorsIn(findings),
      steps: () => withBarriers(transition),
      lines: () => summarize(transition),
    };
  }

  /** Deploys, unless there are errors. */
  up(topologies) {
    const run = this.preview(topologies);
    if (run.errors.length > 0) return run;
    this.broker.take(run.transition.outcome.steps);
    const { components } = run.transition.situation;
    const owners = new Owners(this.name, [], this.broker.definitions.records);
    this.broker.take(components.flatMap(({ id }) => revisionSteps(owners, id, "1")));
    this.stored = new Map(components.map(({ id, plan }) => [id, plan.forceDestroy]));
    return run;
  }

  /** One component after another, as Pulumi deletes their `Revision`s. Gives the errors of the first that refuses. */
  destroy(order = [...this.stored.keys()]) {
    for (const id of order) {
      const sweeping = {
        stack: this.name,
        gone: new Map([[id, this.stored.get(id)]]),
        present: new Set(),
        needed: new Set(),
      };
      const transition = sweepAlone(this.broker.definitions, sweeping, []);
      const errors = errorsIn(transition.review(REMOVAL_RULES));
      if (errors.length > 0) return errors;
      this.broker.take(transition.outcome.steps);
      this.stored.delete(id);
    }
    return [];
  }
}

/** Copies, which also wait as their resources do: a `Revision` for its own component alone, and the sweep for everything. */
function withBarriers({ outcome: { steps, shares, sweep } }) {
  const copies = new Map(steps.map((step) => [step, { ...step, title: titleOf(step) }]));
  const barriers = new Map(sweep.steps.map((step) => [step, steps.slice(0, steps.length - sweep.steps.length)]));
  for (const { plumbing, users, revision } of shares.values()) {
    for (const step of users) barriers.set(step, plumbing);
    for (const step of revision) barriers.set(step, [...plumbing, ...users]);
  }
  for (const [step, copy] of copies)
    copy.after = [...step.after, ...(barriers.get(step) ?? [])].map((one) => copies.get(one));
  return [...copies.values()];
}
