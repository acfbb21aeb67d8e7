// The broker check: judges a component's plan, with the rest of its vhost, before any of its objects change.

import * as pulumi from "@pulumi/pulumi";
import { readFacts } from "../../client/facts";
import { FileError } from "../../client/files";
import { BrokerError, Management } from "../../client/management";
import { findingsFor, reviewRun } from "../../model/change/run";
import { type Finding, formatFinding, isAbsence, reviewSource } from "../../model/check";
import { Ownership } from "../../model/check/ownership";
import { nameFault } from "../../model/declaration/names";
import { combinePlans, forRelease, objectsOf, type VhostPlan } from "../../model/plan/combine";
import { pluginKeysOf } from "../../model/rabbitmq/policy-keys";
import { quote } from "../../model/util/text";
import { known } from "./inputs";
import { isUnderMocks } from "./mocks";
import type { Prepared } from "./prepare";
import { providerAccess } from "./provider-access";
import { refusal, stopOnDeclaration, stopOnErrors } from "./refusal";
import { currentRun, VhostScope } from "./scope";

/** One judgement of a vhost's first `plans` plans, which their components share. */
interface Judgement {
  plans: number;
  ownership: Ownership;
  findings: Promise<Finding[]>;
}

const ofDeclarations = new WeakMap<VhostScope, Judgement>();
const ofBrokers = new WeakMap<VhostScope, Judgement>();

export async function brokerCheck(component: pulumi.ComponentResource, prepared: Prepared<unknown>): Promise<void> {
  // By then the program has constructed the components that follow, which may accept or mend what this one has.
  await Promise.resolve();
  const alone = sharing(ofDeclarations, prepared, prepared.plan.definitions.vhost, (plan) =>
    Promise.resolve(reviewRun(plan)),
  );
  const declared = await findingsOf(prepared, alone);
  stopOnDeclaration(quote(prepared.name), declared);

  const findings = (isUnderMocks() ? undefined : await judgeOnBroker(component, prepared)) ?? declared;
  const isDeferred = (finding: Finding) => isAbsence(finding) && pulumi.runtime.isDryRun() && prepared.hasDependencies;
  const due = findings.filter((finding) => !isDeferred(finding));
  stopOnErrors(`${quote(prepared.name)} cannot be deployed`, due);

  for (const finding of due) if (finding.level === "warning") await warnOnce(formatFinding(finding), component);
  const deferred = findings.filter(isDeferred).flatMap(({ objects }) => objects.map(({ name }) => quote(name)));
  if (deferred.length > 0) {
    await pulumi.log.info(
      `Not on the broker yet: ${deferred.join(", ")}. \`up\` checks again, once the dependencies exist.`,
      component,
    );
  }
}

async function warnOnce(text: string, component: pulumi.Resource): Promise<void> {
  const { warnings } = currentRun();
  if (warnings.has(text)) return;
  warnings.add(text);
  await pulumi.log.warn(text, component);
}

/** The vhost's latest judgement if that covers this component, and otherwise a new one. */
function sharing(
  judgements: WeakMap<VhostScope, Judgement>,
  { scope, plan }: Prepared<unknown>,
  vhost: string,
  judge: (whole: VhostPlan) => Promise<Finding[]>,
): Judgement {
  const latest = judgements.get(scope);
  if (latest !== undefined && scope.plans.indexOf(plan) < latest.plans) return latest;
  const whole = forRelease(combinePlans(vhost, scope.plans), scope.brokerRelease);
  const judgement = { plans: scope.plans.length, ownership: new Ownership(whole), findings: judge(whole) };
  judgements.set(scope, judgement);
  return judgement;
}

async function findingsOf({ plan }: Prepared<unknown>, { ownership, findings }: Judgement): Promise<Finding[]> {
  return findingsFor(plan, ownership, await findings);
}

/** Undefined for a preview that cannot read the broker. An `up` never goes on unchecked. */
async function judgeOnBroker(component: pulumi.Resource, prepared: Prepared<unknown>): Promise<Finding[] | undefined> {
  // The component is registered after whatever it depends on, which may be the broker itself.
  await known(component.urn);
  const earlier = currentRun().refusal;
  if (earlier !== undefined) throw earlier;

  try {
    const [access, vhost] = await Promise.all([providerAccess(prepared.provider), known(prepared.vhost)]);
    if (access !== undefined && vhost !== undefined) return await readAndJudge(new Management(access), vhost, prepared);
    if (!pulumi.runtime.isDryRun())
      throw refusal("The broker cannot be checked: the provider's settings or the vhost are unknown.");
    await pulumi.log.info(
      "Did not check the broker, since this run has yet to create it or the vhost. `up` will.",
      component,
    );
  } catch (error) {
    if (error instanceof FileError) throw refusal(error.message);
    if (!(error instanceof BrokerError)) throw error;
    if (!pulumi.runtime.isDryRun() || stopsPreview(error, prepared)) throw refusal(error.message);
    await warnOnce(`Could not read the broker, so only the declaration was checked. ${error.message}`, component);
  }
  return undefined;
}

async function readAndJudge(management: Management, vhost: string, prepared: Prepared<unknown>): Promise<Finding[]> {
  const fault = nameFault(vhost);
  if (fault !== undefined) throw refusal(`vhost: ${fault}`);

  async function judge(whole: VhostPlan): Promise<Finding[]> {
    const wanted = {
      users: objectsOf(whole, "permissions").length > 0,
      vhost: whole.createVhost,
      plugins: pluginKeysOf(whole.definitions).length > 0,
    };
    try {
      return reviewRun(whole, await readFacts(management, vhost, wanted));
    } catch (error) {
      // The provider may be allowed what we are not, so this can be accepted.
      const isOurFault = error instanceof BrokerError && ["tls", "forbidden", "failed"].includes(error.fault);
      if (!isOurFault || pulumi.runtime.isDryRun()) throw error;
      return reviewSource({ definitions: whole.definitions, plan: whole, readFailure: error.message }).findings;
    }
  }

  const earlier = ofBrokers.get(prepared.scope);
  const judgement = sharing(ofBrokers, prepared, vhost, judge);
  if (judgement !== earlier || !prepared.hasDependencies) return findingsOf(prepared, judgement);
  // That reading may be older than something which this component waited for.
  const findings = await findingsOf(prepared, judgement).catch(() => undefined);
  if (findings?.every(({ level }) => level !== "error")) return findings;
  ofBrokers.delete(prepared.scope);
  return findingsOf(prepared, sharing(ofBrokers, prepared, vhost, judge));
}

/** Only where the provider is sure to fail as well, and less clearly. */
function stopsPreview({ fault }: BrokerError, { provider, hasDependencies }: Prepared<unknown>): boolean {
  // An explicit provider's user may be one that this run creates.
  return fault === "address" || (fault === "unauthorized" && provider === undefined && !hasDependencies);
}
