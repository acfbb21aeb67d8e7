// Prints what a run does to a vhost's messages.

import * as pulumi from "@pulumi/pulumi";
import { readDepthsInto } from "../../client/depths";
import { mentionedQueues, summarize } from "../../model/change/summary";
import { printable, quote } from "../../model/util/text";
import type { Stored } from "../provider/inputs";
import { isPlugin } from "./hosting";
import type { Judgement } from "./judge";
import { isUnsaid } from "./run";
import { absentComponents } from "./stack-state";

/** A plugin cannot tell a component that has left the program from one that comes later. */
function ifDropped({ component, protect, forceDestroy }: Stored): string {
  const fate = forceDestroy
    ? "forceDestroy deletes its queues, with their messages"
    : protect
      ? "up fails at its end, since it is protected"
      : "its queues are retired";
  return `if ${printable(component)} has left the program, ${fate}`;
}

export async function saySummary({ transition, management }: Judgement): Promise<void> {
  const { vhost } = transition.situation.plan.definitions;
  await readDepthsInto(transition, management, mentionedQueues(transition), []);
  const summary = summarize(transition);
  const unseen = summary.length > 0 && isPlugin() ? await absentComponents() : [];
  const all = [
    ...unseen.filter((one) => one.vhost === vhost && !transition.situation.gone?.has(one.component)).map(ifDropped),
    ...summary,
  ];
  // A plugin may judge a vhost more than once, and another vhost may have the very same lines.
  const lines = all.filter((line) => isUnsaid(JSON.stringify([management?.address, vhost, line])));
  if (lines.length > 0) await pulumi.log.info([`In vhost ${quote(vhost)}:`, ...lines].join("\n  "));
}
