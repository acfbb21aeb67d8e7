// Only the end of a program shows which components it has dropped. Pulumi has deleted nothing by then, so a run that
// the sweep would refuse is refused here, in a preview too.

import { setTimeout as sleep } from "node:timers/promises";
import { reviewWithDepths } from "../../client/depths";
import { BrokerError } from "../../client/management";
import { withFate } from "../../model/change/fates";
import { BEARING_TYPES } from "../../model/change/plain-overlay";
import { isIn, isRabbitmqType, plainResource } from "../../model/change/plain-resources";
import { addedFindings, formatFinding } from "../../model/check/finding";
import { RULES } from "../../model/check/rules";
import { REMOVAL_RULES } from "../../model/check/rules/changes";
import { append } from "../../model/util/collections";
import { quote } from "../../model/util/text";
import { connect } from "../provider/connect";
import type { Stored } from "../provider/inputs";
import { finishUpgrade, hasUnupgraded } from "../upgrade";
import { warnOnce, wholeJudgement } from "./broker-check";
import { known } from "./inputs";
import { judge, type Judgement } from "./judge";
import { plainChangeIn } from "./plain-routing";
import { QUIET_TIME } from "./program";
import { providerSettings } from "./provider-access";
import { HOW_TO_ACCEPT, refusal, stopOnErrors } from "./refusal";
import { currentRun, membersAt, type Place, placeOf } from "./run";
import { saySummary } from "./say-summary";
import { absentComponents, stackState } from "./stack-state";

export async function takeLastLook(): Promise<void> {
  const run = currentRun();
  // Before any step of this run is in the state.
  await stackState();
  // A component that waited for the end may have others behind it.
  for (let seen = -1; seen !== run.members.length;) {
    seen = run.members.length;
    await Promise.allSettled(run.endings.values());
    if (seen > 0 && ((await absentComponents()).length > 0 || (await hasUnupgraded()))) await sleep(QUIET_TIME);
  }
  if (run.refusal !== undefined) return;
  await finishUpgrade();

  const gone = new Map<Place, Stored[]>([...run.places.values()].map((place) => [place, []]));
  for (const stored of await absentComponents()) {
    const place = await placeFor(stored);
    if (place !== undefined) append(gone, place, stored);
  }
  for (const [place, dropped] of gone) await lookAt(place, dropped).catch(unlessUnreadable);
}

function unlessUnreadable(error: unknown): undefined {
  // Each component has said so itself, and the sweep will.
  if (!(error instanceof BrokerError)) throw error;
}

/** Where the run has already found its claim, or else where its stored settings lead. */
async function placeFor(stored: Stored): Promise<Place | undefined> {
  for (const place of currentRun().places.values()) {
    const records =
      place.vhost === stored.vhost ? (await place.firstReading?.catch(unlessUnreadable))?.definitions.records : [];
    if (records?.some(({ stack, component }) => stack === stored.stack && component === stored.component)) return place;
  }
  try {
    return placeOf(
      stored.vhost,
      connect({ settings: stored.settings ?? JSON.stringify(await providerSettings(undefined)) }),
    );
  } catch (error) {
    return unlessUnreadable(error);
  }
}

async function lookAt(place: Place, gone: Stored[]): Promise<void> {
  const shared = await wholeJudgement(place);
  const { situation } = shared?.transition ?? {};
  const isSame =
    situation?.broker === (await place.firstReading) &&
    situation?.gone?.size === (shared?.abandoned.length ?? 0) + gone.length;
  const judgement =
    shared && isSame && gone.every(({ component }) => situation.gone?.has(component))
      ? shared
      : await judge(place, { gone, isLastLook: true });

  if (gone.length > 0 && judgement.findings.some(({ level }) => level === "error")) {
    const findings = await reviewWithDepths(judgement.transition, place.management, REMOVAL_RULES);
    const { vhost } = place;
    const advice =
      membersAt(place).length > 0
        ? HOW_TO_ACCEPT
        : `To accept a finding, keep an empty topology in vhost ${quote(vhost)}, with { rule, name, reason } in its accept list.`;
    stopOnErrors(`This run was stopped before it removed anything from vhost ${quote(vhost)}`, findings, advice);
  }
  await refuseEarlyHandOver(judgement);
  await reviewPlainResources(judgement);
  const ended = await Promise.all(membersAt(place).map(async (member) => currentRun().endings.get(member)));
  if (!ended.includes(false)) await saySummary(judgement);
}

/** Those that came after the components, or that wait for them, were not in their check. */
async function reviewPlainResources({ transition }: Judgement): Promise<void> {
  const { vhost } = transition.situation.plan.definitions;
  const change = await plainChangeIn(vhost, BEARING_TYPES);
  if (change === undefined) return;
  const findings = addedFindings(transition.review(), transition.review(RULES, change));
  stopOnErrors(`The plain resources in vhost ${quote(vhost)} could lose messages`, findings, HOW_TO_ACCEPT);
  for (const finding of findings) if (finding.level === "warning") await warnOnce(formatFinding(finding));
}

/** The sweep spares only what it knows plain resources to hold. */
async function refuseEarlyHandOver({ transition }: Judgement): Promise<void> {
  const { vhost } = transition.situation.plan.definitions;
  const swept = new Set(
    transition.outcome.sweep.groups.flatMap((group) => [...withFate(group, "delete"), ...withFate(group, "retire")]),
  );
  for (const { type, name, props } of swept.size > 0
    ? currentRun().plain.filter(({ type }) => isRabbitmqType(type))
    : []) {
    const outputs = await known(props);
    const plain = outputs && plainResource({ urn: "", type, outputs });
    if (plain && isIn(vhost, plain) && swept.has(plain.identity)) {
      throw refusal(
        `The ${plain.description} leaves its component, which does not know yet that the resource ${quote(name)} holds it. Nothing was removed.\n` +
          "First run up with both declaring the object. Take it out of the component in the next run.",
      );
    }
  }
}
