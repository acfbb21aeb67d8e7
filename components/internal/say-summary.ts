// Prints what a run does to a vhost's messages.

import * as pulumi from "@pulumi/pulumi";
import { readDepthsInto } from "../../client/depths";
import { mentionedQueues, summarize } from "../../model/change/summary";
import { quote } from "../../model/util/text";
import type { Judgement } from "./judge";
import { isUnsaid } from "./run";

export async function saySummary({ transition, management }: Judgement): Promise<void> {
  const { vhost } = transition.situation.plan.definitions;
  await readDepthsInto(transition, management, mentionedQueues(transition), []);
  // A plugin may judge a vhost more than once, and another vhost may have the very same lines.
  const lines = summarize(transition).filter((line) => isUnsaid(JSON.stringify([management?.address, vhost, line])));
  if (lines.length > 0) await pulumi.log.info([`In vhost ${quote(vhost)}:`, ...lines].join("\n  "));
}
