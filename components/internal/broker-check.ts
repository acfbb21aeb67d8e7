// The broker check: judges a component's plan, with the rest of its vhost, before any of its objects change.

import * as pulumi from "@pulumi/pulumi";
import { FileError } from "../../client/files";
import { BrokerError, Management } from "../../client/management";
import { findingsFor, reviewRun } from "../../model/change/run";
import { summarize } from "../../model/change/summary";
import type { Transition } from "../../model/change/transition";
import { type Finding, formatFinding, isAbout, isAboutChange, isAbsence } from "../../model/check";
import { Ownership } from "../../model/check/ownership";
import { nameFault } from "../../model/declaration/names";
import { combinePlans, forRelease, type VhostPlan } from "../../model/plan/combine";
import { quote } from "../../model/util/text";
import { restOfBatch } from "./batch";
import { known } from "./inputs";
import { judge, type Verdict } from "./judge";
import { isUnderMocks } from "./hosting";
import type { Prepared } from "./prepare";
import { providerAccess } from "./provider-access";
import { HOW_TO_ACCEPT, refusal, stopOnDeclaration, stopOnErrors } from "./refusal";
import { brokerScopeOf, currentRun, type RunningBroker, type VhostScope } from "./scope";
import { deployedComponents } from "./stack-state";

/** One judgement of a vhost's first `parts` components, which they share. */
interface Judgement<Result> {
  parts: number;
  ownership: Ownership;
  result: Promise<Result>;
}

type Judgements<Result> = WeakMap<VhostScope, Judgement<Result>>;

const ofDeclarations: Judgements<{ findings: Finding[] }> = new WeakMap();
const ofStates: Judgements<Verdict> = new WeakMap();
const ofBrokers: Judgements<Verdict> = new WeakMap();
const summarized = new WeakSet<Transition>();

/** Undefined under mocks, where there is neither a state nor a broker. */
export async function brokerCheck(
  component: pulumi.Resource,
  prepared: Prepared<unknown>,
): Promise<Verdict | undefined> {
  const own = checkAlone(component, prepared);
  const { checks } = prepared.scope.broker;
  if (!prepared.hasDependencies) checks.push(own);
  const verdict = await own;
  if (!prepared.hasDependencies) await Promise.all(checks);

  if (verdict !== undefined && !summarized.has(verdict.transition)) {
    summarized.add(verdict.transition);
    const { provider, vhost } = verdict.transition.situation;
    // A vhost may be judged more than once, and another vhost may have the very same lines.
    const lines = summarize(verdict.transition).filter((line) => isNew(JSON.stringify([provider, vhost, line])));
    if (lines.length > 0) await pulumi.log.info([`In vhost ${quote(vhost)}:`, ...lines].join("\n  "));
  }
  return verdict;
}

async function checkAlone(component: pulumi.Resource, prepared: Prepared<unknown>): Promise<Verdict | undefined> {
  // By then the program has constructed the components that follow, which may accept or mend what this one has.
  await Promise.resolve();
  const alone = (plan: VhostPlan) => Promise.resolve({ findings: reviewRun(plan) });
  const declared = await ownShare(prepared, sharing(ofDeclarations, prepared, prepared.plan.definitions.vhost, alone));
  stopOnDeclaration(quote(prepared.name), declared.findings);

  const verdict = isUnderMocks() ? undefined : await judgeRun(component, prepared);
  const { findings } = verdict ?? declared;
  const isDeferred = (finding: Finding) => isAbsence(finding) && pulumi.runtime.isDryRun() && prepared.hasDependencies;
  const before = pulumi.runtime.isDryRun() ? await prepared.scope.broker.before : undefined;
  const due = findings.filter((finding) => !isDeferred(finding) && stillHolds(finding, before));
  stopOnFindings(quote(prepared.name), verdict?.transition.situation.vhost, due);

  for (const finding of due) if (finding.level === "warning") await warnOnce(formatFinding(finding));
  const deferred = findings.filter(isDeferred).flatMap(({ objects }) => objects.map(({ name }) => quote(name)));
  if (deferred.length > 0) {
    await pulumi.log.info(
      `Not on the broker yet: ${deferred.join(", ")}. \`up\` checks again, once the dependencies exist.`,
    );
  }
  return verdict;
}

function stopOnFindings(subject: string, vhost: string | undefined, findings: Finding[]): void {
  const changes = findings.filter(isAboutChange);
  stopOnErrors(`This run was stopped before it changed vhost ${quote(vhost)}`, changes, HOW_TO_ACCEPT);
  stopOnErrors(`${subject} cannot be deployed`, findings);
}

/** For a finding on a `Broker` whose container the run may replace. `up` checks the new one too. */
function stillHolds(finding: Finding, before: RunningBroker | undefined): boolean {
  return !(before?.gainsAbilities && isAbout("What the broker can do")(finding));
}

/** For an `up`, before a `Broker`'s container may go. A component's own check can only come after the next has started. */
export async function checkAhead(provider: pulumi.ProviderResource, before: RunningBroker): Promise<void> {
  const { vhosts, release } = brokerScopeOf(provider);
  for (const [vhost, scope] of vhosts) {
    // An output may be waiting for the container.
    if (typeof vhost !== "string") continue;
    const plans = scope.parts.map(({ plan }) => plan);
    const { findings } = await judge(
      { scope, provider },
      forRelease(combinePlans(vhost, plans), release),
      before.management,
    );
    const due = findings.filter(
      (finding) => !(isAbsence(finding) && scope.hasDependencies) && stillHolds(finding, before),
    );
    stopOnFindings(`Vhost ${quote(vhost)}`, vhost, due);
  }
}

function isNew(text: string): boolean {
  const { said } = currentRun();
  return !said.has(text) && said.add(text).has(text);
}

async function warnOnce(text: string): Promise<void> {
  if (isNew(text)) await pulumi.log.warn(text);
}

/** The vhost's latest judgement if that covers this component, and otherwise a new one. */
function sharing<Result>(
  judgements: Judgements<Result>,
  { scope, part }: Prepared<unknown>,
  vhost: string,
  judgeWhole: (whole: VhostPlan) => Promise<Result>,
): Judgement<Result> {
  const latest = judgements.get(scope);
  if (latest !== undefined && scope.parts.indexOf(part) < latest.parts) return latest;
  const plans = scope.parts.map(({ plan }) => plan);
  const whole = forRelease(combinePlans(vhost, plans), scope.broker.release);
  const judgement = { parts: plans.length, ownership: new Ownership(whole), result: judgeWhole(whole) };
  judgements.set(scope, judgement);
  return judgement;
}

async function ownShare<Result extends { findings: Finding[] }>(
  { plan }: Prepared<unknown>,
  judgement: Judgement<Result>,
): Promise<Result> {
  const result = await judgement.result;
  return { ...result, findings: findingsFor(plan, judgement.ownership, result.findings) };
}

/** A preview that cannot read the broker goes by the state alone. An `up` never goes on unchecked. */
async function judgeRun(component: pulumi.Resource, prepared: Prepared<unknown>): Promise<Verdict> {
  // Asked for first, before any step of this run is in it. The broker is read meanwhile.
  const state = deployedComponents();
  state.catch(() => undefined);
  await restOfBatch();
  // The component is registered after whatever it depends on, which may create what it refers to.
  if (prepared.hasDependencies) await known(component.urn);
  const earlier = currentRun().refusal;
  if (earlier !== undefined) throw earlier;

  const vhost = await known(prepared.vhost);
  const fault = vhost === undefined ? undefined : nameFault(vhost);
  if (fault !== undefined) throw refusal(`vhost: ${fault}`);
  try {
    const management = await managementFor(prepared);
    if (management !== undefined && vhost !== undefined) return await judgeOnBroker(management, vhost, prepared);
    if (!pulumi.runtime.isDryRun())
      throw refusal("The broker cannot be checked: the provider's settings or the vhost are unknown.");
    const notice = "Did not check the broker, since this run has yet to create it or the vhost. `up` will.";
    if (isNew(notice)) await pulumi.log.info(notice);
  } catch (error) {
    if (error instanceof FileError) throw refusal(error.message);
    if (!(error instanceof BrokerError)) throw error;
    if (!pulumi.runtime.isDryRun() || stopsPreview(error, prepared)) throw refusal(error.message);
    await warnOnce(`Could not read the broker, so only the declaration was checked. ${error.message}`);
  }

  const stored = (await state).find(({ type, name }) => type === prepared.type && name === prepared.name);
  const likely = vhost ?? stored?.vhost ?? prepared.plan.definitions.vhost;
  return ownShare(
    prepared,
    sharing(ofStates, prepared, likely, (whole) => judge(prepared, whole)),
  );
}

/** In a preview, a `Broker`'s provider has the address and the password of a container that may be yet to come. */
async function managementFor({ scope, provider }: Prepared<unknown>): Promise<Management | undefined> {
  const before = pulumi.runtime.isDryRun() ? await scope.broker.before : undefined;
  if (before !== undefined) return before.management;
  const access = await providerAccess(provider);
  return access && new Management(access);
}

async function judgeOnBroker(management: Management, vhost: string, prepared: Prepared<unknown>): Promise<Verdict> {
  const judgement = () => sharing(ofBrokers, prepared, vhost, (whole) => judge(prepared, whole, management));
  const earlier = ofBrokers.get(prepared.scope);
  const latest = judgement();
  if (latest !== earlier || !prepared.hasDependencies) return ownShare(prepared, latest);
  // That reading may be older than something which this component waited for.
  const verdict = await ownShare(prepared, latest).catch(() => undefined);
  if (verdict?.findings.every((finding) => finding.level !== "error" && !isAbsence(finding))) return verdict;
  ofBrokers.delete(prepared.scope);
  return ownShare(prepared, judgement());
}

/** Only where the provider is sure to fail as well, and less clearly. */
function stopsPreview({ fault }: BrokerError, { provider, hasDependencies }: Prepared<unknown>): boolean {
  // An explicit provider's user may be one that this run creates.
  return fault === "address" || (fault === "unauthorized" && provider === undefined && !hasDependencies);
}
