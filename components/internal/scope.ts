// What this run's components declare on one broker. With it they refuse each other's duplicates, wait for each
// other's objects, and do not report as missing what the same run creates.

import * as pulumi from "@pulumi/pulumi";
import type { Plan } from "../../model/plan";
import { describePlanned, identityOf, type PlannedObject } from "../../model/plan/planner";
import { DeclarationError, type Problem } from "../../model/util/problems";
import { cached } from "../../model/util/collections";
import { alreadyDeclared } from "../../model/plan/stack";
import { quote } from "../../model/util/text";

/** A vhost's objects, or a broker's users. Both maps are keyed by `identityOf`. */
interface Namespace {
  owners: Map<string, string>;
  /** Each object's name, as its resource's output. */
  names: Map<string, pulumi.Output<string>>;
}

const newNamespace = (): Namespace => ({ owners: new Map(), names: new Map() });

export class VhostScope {
  readonly plans: Plan[] = [];
  createdVhost?: pulumi.Resource;
  private readonly objects = newNamespace();

  constructor(private readonly users: Namespace) {}

  claim(component: string, plan: Plan): void {
    const problems = new Map<unknown, Problem>();
    for (const planned of plan.objects) {
      const owner = this.namespaceFor(planned.kind).owners.get(identityOf(planned));
      if (owner === undefined || problems.has(planned.group)) continue;
      problems.set(planned.group, {
        path: planned.path,
        message: alreadyDeclared(describePlanned(planned), `the component ${quote(owner)}`),
      });
    }
    if (problems.size > 0) throw new DeclarationError([...problems.values()]);
    for (const planned of plan.objects) this.namespaceFor(planned.kind).owners.set(identityOf(planned), component);
    this.plans.push(plan);
  }

  publish(planned: PlannedObject, name: pulumi.Output<string>): void {
    this.namespaceFor(planned.kind).names.set(identityOf(planned), name);
  }

  /** A name that makes its user depend on the object, if this run declares it; a later component may do so yet. */
  nameOf(kind: "exchange" | "queue" | "user", name: string): pulumi.Input<string> {
    const declared = () => this.namespaceFor(kind).names.get(`${kind} ${name}`);
    return declared() ?? pulumi.output(Promise.resolve().then(() => declared() ?? name));
  }

  private namespaceFor(kind: PlannedObject["kind"]): Namespace {
    return kind === "user" ? this.users : this.objects;
  }
}

interface BrokerScope {
  users: Namespace;
  vhosts: Map<pulumi.Input<string>, VhostScope>;
}

interface Run {
  brokers: Map<pulumi.ProviderResource | undefined, BrokerScope>;
  /** Set once any component is refused, so that those before it change nothing either. */
  refusal?: Error;
}

// By stack, because the Automation API runs many programs in one process. A plugin has no stack, and serves one run.
const runs = new WeakMap<object, Run>();

export function currentRun(): Run {
  const key = pulumi.runtime.getStackResource() ?? process;
  const run = runs.get(key) ?? { brokers: new Map() };
  runs.set(key, run);
  return run;
}

export function scopeOf(provider: pulumi.ProviderResource | undefined, vhost: pulumi.Input<string>): VhostScope {
  const broker = cached(currentRun().brokers, provider, (): BrokerScope => ({
    users: newNamespace(),
    vhosts: new Map(),
  }));
  return cached(broker.vhosts, vhost, () => new VhostScope(broker.users));
}
