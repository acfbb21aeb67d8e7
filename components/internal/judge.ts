// Gathers what a run knows of one vhost, from the state and the broker, and applies the rules to it.

import * as pulumi from "@pulumi/pulumi";
import { countMessages } from "../../client/depths";
import { readFacts } from "../../client/facts";
import { BrokerError, type Management } from "../../client/management";
import { Transition } from "../../model/change/transition";
import { type Finding, isAboutChange } from "../../model/check";
import type { BrokerFacts } from "../../model/check/broker-facts";
import { objectsOf, type VhostPlan } from "../../model/plan/combine";
import { pluginKeysOf } from "../../model/rabbitmq/policy-keys";
import type { Prepared } from "./prepare";
import { urnsOf } from "./program";
import { currentRun } from "./scope";
import { deployedComponents, stackName, storedPlainResources } from "./stack-state";

export interface Verdict {
  transition: Transition;
  findings: Finding[];
  /** Undefined where the broker was not read. */
  management?: Management;
}

export async function judge(
  { scope, provider }: Pick<Prepared<unknown>, "scope" | "provider">,
  plan: VhostPlan,
  management?: Management,
): Promise<Verdict> {
  const { vhost } = plan.definitions;
  const [parts, constructed] = [[...scope.parts], [...currentRun().constructed]];
  const wanted = {
    users: objectsOf(plan, "permissions").length > 0,
    vhost: plan.createVhost,
    plugins: pluginKeysOf(plan.definitions).length > 0,
  };
  let broker: BrokerFacts | undefined, readFailure: string | undefined;
  try {
    broker = management && (await readFacts(management, vhost, wanted));
  } catch (error) {
    // The provider may be allowed what we are not, so this can be accepted.
    const isOurFault = error instanceof BrokerError && ["tls", "forbidden", "failed"].includes(error.fault);
    if (!isOurFault || pulumi.runtime.isDryRun()) throw error;
    readFailure = error.message;
  }

  const transition = new Transition({
    stack: stackName(),
    vhost,
    provider: (provider && (await urnsOf(provider))[0]) ?? "",
    parts,
    constructed,
    plan,
    state: await deployedComponents(),
    plain: [...(await storedPlainResources()).values()],
    broker,
  });
  let findings = transition.review(readFailure);
  const { facts, before } = transition;
  if (management === undefined || before === undefined) return { transition, findings };

  const queuesOf = ({ objects }: Pick<Finding, "objects">) =>
    objects.flatMap(({ kind, name }) => (kind === "queue" && before.queues.get(name)) || []);
  const refused = findings.filter(isAboutChange).map(queuesOf);
  const queues = [...facts.retirements.map(queuesOf), ...refused].flat();
  if (queues.length > 0) {
    const vital = refused.flatMap(([main]) => main ?? []);
    facts.depths = await countMessages(management, vhost, queues, vital);
    findings = transition.review();
  }
  return { transition, findings, management };
}
