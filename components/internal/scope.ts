// What this run's components declare on one broker. With it they refuse each other's duplicates, wait for each
// other's objects, and do not report as missing what the same run creates.

import * as pulumi from "@pulumi/pulumi";
import type * as rabbitmq from "@pulumi/rabbitmq";
import type { Management } from "../../client/management";
import { declaredKey, logicalName } from "../../model/change/logical-names";
import type { Part } from "../../model/change/succession";
import { Claims } from "../../model/plan/combine";
import type { PlannedObject } from "../../model/plan/planner";
import { cached } from "../../model/util/collections";
import { DeclarationError } from "../../model/util/problems";
import { quote } from "../../model/util/text";

interface Published {
  /** The object's name as its resource's output. */
  output: () => pulumi.Output<string> | undefined;
  /** How many components the run had when it was declared. */
  place: number;
  /** Its component takes its vhost from an earlier one, which therefore cannot wait for it. */
  follows: boolean;
}

/** By identity. */
type Names = Map<string, Published>;

/** A name that makes its user depend on the object, if this run declares it. */
export type NameOf = (kind: "exchange" | "queue" | "user", name: string) => pulumi.Input<string>;

/** A `Broker` as the last run left it, which this run may replace. */
export interface RunningBroker {
  /** Undefined if it does not answer. */
  management?: Management;
  /** Its image or its plugins change, so what it cannot do says nothing. */
  gainsAbilities: boolean;
}

export interface BrokerScope {
  /** These three are set for a `Broker` of this run. The first is the version of its image. */
  release?: string;
  volume?: pulumi.Resource;
  before?: Promise<RunningBroker | undefined>;
  claims: Claims;
  users: Names;
  vhosts: Map<pulumi.Input<string>, VhostScope>;
  /** The checks of the components that wait for nothing else. None of them begins until all have passed. */
  checks: Promise<unknown>[];
}

export class VhostScope {
  readonly parts: Part[] = [];
  createdVhost?: pulumi.Resource;
  /** Some part waits for other resources, which may create what it refers to. */
  hasDependencies = false;
  /** The children that others may wait for: those of components that wait for nothing themselves. */
  readonly children = new Map<PlannedObject, () => pulumi.Resource>();
  private readonly objects: Names = new Map();

  constructor(readonly broker: BrokerScope) {}

  claim(part: Part): void {
    const owner = `the component ${quote(part.name)}`;
    const problems = this.broker.claims.claim(this, part.plan, () => owner);
    if (problems.length > 0) throw new DeclarationError(problems);
    this.parts.push(part);
    currentRun().constructed.push(part);
  }

  publish(planned: PlannedObject, vhost: pulumi.Input<string>, output: Published["output"]): void {
    const follows = originOf(vhost) !== vhost;
    this.namesFor(planned.kind).set(planned.identity, { output, place: currentRun().constructed.length, follows });
  }

  /** Knows the components that the program constructs until it next yields. A later one may wait for the caller. */
  namesFromNow(): NameOf {
    const { constructed } = currentRun();
    const now = constructed.length;
    let last: number | undefined;
    const yielded = Promise.resolve().then(() => (last = constructed.length));
    const nameOf: NameOf = (kind, name) => {
      const declared = this.namesFor(kind).get(`${kind} ${name}`);
      if (declared && declared.place <= (declared.follows ? now : (last ?? Infinity))) return declared.output() ?? name;
      return last === undefined ? pulumi.output(yielded.then(() => nameOf(kind, name))) : name;
    };
    return nameOf;
  }

  private namesFor(kind: PlannedObject["kind"]): Names {
    return kind === "user" ? this.broker.users : this.objects;
  }
}

interface Run {
  brokers: Map<pulumi.ProviderResource | undefined, BrokerScope>;
  /** Set once any component is refused, so that those before it change nothing either. */
  refusal?: Error;
  /** By message, so that what several components meet is said once. */
  errors: Map<string, pulumi.RunError>;
  said: Set<string>;
  constructed: Part[];
  /** Each resolves when a component's outputs do. */
  endings: Promise<unknown>[];
  /** The URNs in the state that a resource of this run carries on. No other may. */
  carriedOn: Set<string>;
  /** By broker and vhost, the exchange that holds the stack's records. */
  records: Map<string, rabbitmq.Exchange>;
  /** In the same way, the removal of what a killed run left of a record. */
  tidied: Map<string, Promise<void>>;
  /** As address:port, those that a `Broker` has asked for. */
  claimedPorts: Set<string>;
}

// By stack, because the Automation API runs many programs in one process. A plugin has no stack, and serves one run.
const runs = new WeakMap<object, Run>();

export function currentRun(): Run {
  const key = pulumi.runtime.getStackResource() ?? process;
  const run = runs.get(key) ?? {
    brokers: new Map(),
    errors: new Map(),
    said: new Set(),
    constructed: [],
    endings: [],
    carriedOn: new Set(),
    records: new Map(),
    tidied: new Map(),
    claimedPorts: new Set(),
  };
  runs.set(key, run);
  return run;
}

const componentNames = new WeakMap<pulumi.Resource, string>();

export function noteComponent(component: pulumi.Resource, name: string): void {
  componentNames.set(component, name);
}

/** Whether a resource of this name is one that we construct, since users may give a component children too. */
export function isOurChild(parent: pulumi.Resource | undefined, name: string): boolean {
  const component = parent && componentNames.get(parent);
  return declaredKey(name) !== name || (component !== undefined && name.startsWith(logicalName(component, "")));
}

export function brokerScopeOf(provider: pulumi.ProviderResource | undefined): BrokerScope {
  return cached(currentRun().brokers, provider, () => ({
    claims: new Claims(),
    users: new Map(),
    vhosts: new Map(),
    checks: [],
  }));
}

const givenVhosts = new WeakMap<object, pulumi.Input<string>>();

/** Notes that a component's `vhost` output stands for the input that it was given. */
export function standsFor(output: pulumi.Output<string>, given: pulumi.Input<string>): pulumi.Output<string> {
  givenVhosts.set(output, originOf(given));
  return output;
}

/** What the first component was given, where one takes its vhost from another. */
export function originOf(vhost: pulumi.Input<string>): pulumi.Input<string> {
  return (typeof vhost === "string" ? undefined : givenVhosts.get(vhost)) ?? vhost;
}

export function scopeOf(provider: pulumi.ProviderResource | undefined, vhost: pulumi.Input<string>): VhostScope {
  const broker = brokerScopeOf(provider);
  return cached(broker.vhosts, originOf(vhost), () => new VhostScope(broker));
}
