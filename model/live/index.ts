// Judges a run's plans, alone or laid over what the broker holds. Only what touches a plan's own objects can stop it.

import { check, type Finding, formatFinding, LEVELS } from "../check";
import type { Plan } from "../plan";
import { bindingIdentity, type Definitions, emptyDefinitions } from "../rabbitmq/definitions";
import { markerOf, traitsOf } from "../rabbitmq/roles";
import { VhostIndex } from "../rabbitmq/routing/vhost";
import { groupBy } from "../util/collections";
import { exactPattern } from "../util/text";
import type { BrokerFacts, LiveFinding } from "./facts";
import { existingMissing, namesTaken, users, vhostAndPlugins } from "./object-rules";
import { isManagedCatchAll, ownAlternate, policyConflicts, policyTaken, uncertainPolicies } from "./policy-rules";

const LIVE_RULES = [
  vhostAndPlugins,
  namesTaken,
  policyTaken,
  existingMissing,
  ownAlternate,
  policyConflicts,
  uncertainPolicies,
  users,
];

const DROPPING_RULES = ["ttl-drops", "queue-expires", "overflow-drops", "delivery-limit-drops"];

/** A finding as a run shows it. */
export interface Verdict extends Pick<Finding, "rule" | "level" | "name">, Pick<LiveFinding, "isAbsence"> {
  /** Every object that the cause touches. */
  names: string[];
  text: string;
}

/** The vhost as the run will leave it. */
function overlay(live: Definitions, plans: Plan[]): Definitions {
  const planned = plans.map(({ definitions }) => definitions);
  function over<T>(theirs: T[], ours: T[], identity: (item: T) => string): T[] {
    return [...new Map([...theirs, ...ours].map((item) => [identity(item), item])).values()];
  }
  const byName = ({ name }: { name: string }) => name;
  const [exchanges, queues] = [planned.flatMap((plan) => plan.exchanges), planned.flatMap((plan) => plan.queues)];

  // The run removes these where it does not declare them again: the routes that follow delays and counts, and a queue's limits.
  const plumbing = new Set(exchanges.filter((exchange) => traitsOf(markerOf(exchange)?.role).isRerouted).map(byName));
  const limits = new Map(queues.map(({ name }) => [`${name}.limits`, exactPattern(name)]));
  const bindings = live.bindings.filter(({ source }) => !plumbing.has(source));
  const policies = live.policies.filter(({ name, pattern }) => limits.get(name) !== pattern);

  return {
    ...live,
    exchanges: over(live.exchanges, exchanges, byName),
    queues: over(live.queues, queues, byName),
    bindings: over(
      bindings,
      planned.flatMap((plan) => plan.bindings),
      bindingIdentity,
    ),
    policies: over(
      policies,
      planned.flatMap((plan) => plan.policies),
      byName,
    ),
    references: planned.flatMap((plan) => plan.references),
  };
}

export class Comparison {
  private readonly after: VhostIndex;
  private readonly before?: VhostIndex;
  private readonly findings: Finding[];
  private readonly managed: Set<string>;

  constructor(
    private readonly plans: Plan[],
    private readonly facts?: BrokerFacts,
  ) {
    const live = facts?.definitions ?? emptyDefinitions(plans[0]?.definitions.vhost ?? "");
    const merged = overlay(live, plans);
    const present = new Set([
      ...merged.exchanges.map(({ name }) => `exchange ${name}`),
      ...merged.queues.map(({ name }) => `queue ${name}`),
    ]);
    merged.references = merged.references.filter(({ kind, name }) => !present.has(`${kind} ${name}`));

    const ownPolicies = new Set(plans.flatMap(({ definitions }) => definitions.policies.map(({ name }) => name)));
    this.findings = check(
      merged,
      plans.flatMap(({ accept }) => accept),
      { ownPolicies },
    );
    this.managed = new Set(
      live.policies
        .filter((policy) => !ownPolicies.has(policy.name) && isManagedCatchAll(policy))
        .map(({ name }) => name),
    );
    this.after = new VhostIndex(merged);
    this.before = facts && new VhostIndex(live);
  }

  /** The errors and warnings that concern one of the plans, worst first. */
  verdicts(plan: Plan): Verdict[] {
    const concerning = this.findings.flatMap(this.concerning(plan));
    const errors = concerning.filter(({ level }) => level === "error");
    const reported = new Set(errors.flatMap(({ rule, objects }) => objects.map(({ name }) => `${rule} ${name}`)));
    const situation = { plan, plans: this.plans, after: this.after, before: this.before, facts: this.facts };
    const live = LIVE_RULES.flatMap((rule) => [...rule(situation)]).filter(
      ({ rule, name, policies }) =>
        !reported.has(`${rule} ${name}`) &&
        !plan.accept.some((entry) => entry.rule === rule && [name, ...policies].includes(entry.name)),
    );
    const checked = concerning.filter(
      ({ rule, name }) => !live.some((other) => other.rule === rule && other.name === name),
    );
    // One cause is told once, however many objects it touches.
    const causes = [
      ...groupBy(live, ({ rule, level, kind, policies, fix }) =>
        JSON.stringify([rule, level, kind, policies[1] ?? fix]),
      ).values(),
    ];
    const grouped = causes.flatMap((group) => group.slice(0, 1).map((first) => ({ ...first, objects: group })));

    return [...grouped, ...checked]
      .filter(({ level }) => level !== "note")
      .map((finding): Verdict => {
        const level = finding.policies.some((name) => this.managed.has(name)) ? "warning" : finding.level;
        const { rule, name, isAbsence } = finding as LiveFinding;
        return {
          rule,
          name,
          names: finding.objects.map((object) => object.name),
          level,
          isAbsence,
          text: formatFinding({ ...finding, level } as Finding),
        };
      })
      .sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
  }

  /** Keeps a finding about our objects or caused by our policies. An error in what we only refer to is a warning. */
  private concerning({ definitions, objects }: Plan): (finding: Finding) => Finding[] {
    const declared = new Set(
      objects.flatMap(({ kind, object }) => (kind === "binding" ? [] : `${kind} ${object.name}`)),
    );
    const referred = new Set(definitions.references.map(({ kind, name }) => `${kind} ${name}`));
    const keepers = new Set(
      definitions.exchanges.filter((exchange) => traitsOf(markerOf(exchange)?.role).feeds).map(({ name }) => name),
    );
    const holding = new Set(
      definitions.bindings.filter(({ source }) => keepers.has(source)).map(({ destination }) => `queue ${destination}`),
    );
    return (finding) => {
      const touches = (names: Set<string>) => finding.objects.some(({ kind, name }) => names.has(`${kind} ${name}`));
      if (touches(declared) || finding.policies.some((name) => declared.has(`policy ${name}`))) return [finding];
      // An existing queue's own arguments are its owner's choice, but we count on it to keep what we send it.
      if (DROPPING_RULES.includes(finding.rule) && touches(holding))
        return [{ ...finding, level: finding.policies.length > 0 ? "error" : "warning" }];
      return finding.level === "error" && touches(referred) ? [{ ...finding, level: "warning" }] : [];
    };
  }
}
