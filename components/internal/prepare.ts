// Everything that can refuse a component before it is registered.

import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { FileError } from "../../client/files";
import { DEFAULT_VHOST } from "../../model/rabbitmq/definitions";
import { Comparison, type Verdict } from "../../model/live";
import type { Plan } from "../../model/plan";
import { DeclarationError } from "../../model/util/problems";
import { counted, quote } from "../../model/util/text";
import { plainOr } from "./inputs";
import { currentRun, scopeOf, type VhostScope } from "./scope";

/** Where a component's objects go. */
export interface VhostArgs {
  /** The vhost. Permanent. Default: `/`. */
  vhost?: pulumi.Input<string>;
}

export interface Prepared<Outputs> {
  name: string;
  plan: Plan<Outputs>;
  vhost: pulumi.Input<string>;
  /** Undefined for the default provider. */
  provider: pulumi.ProviderResource | undefined;
  /** It waits for other resources, which may create what it refers to. */
  hasDependencies: boolean;
  /** The warnings about the declaration itself. */
  verdicts: Verdict[];
  scope: VhostScope;
  /** By user. */
  passwords?: ReadonlyMap<string, pulumi.Input<string> | undefined>;
}

export function typeToken(className: string): string {
  return `rabbitmq-topology:index:${className}`;
}

/** Turns bad input into the one kind of error that Pulumi prints with no stack trace. */
export function reportingProblems<T>(subject: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    let refusal = error as Error;
    if (error instanceof FileError) refusal = new pulumi.RunError(error.message);
    if (error instanceof DeclarationError) {
      refusal = new pulumi.RunError(`${subject} has ${counted(error.problems.length, "problem")}:\n${error.message}`);
    }
    currentRun().refusal = refusal;
    throw refusal;
  }
}

export function stopOnErrors(heading: string, verdicts: Verdict[]): void {
  const errors = verdicts.filter(({ level }) => level === "error").map(({ text }) => text);
  if (errors.length === 0) return;
  throw new pulumi.RunError(
    [`${heading}:`, ...errors, "To go ahead all the same, list the rule and the name under accept."].join("\n\n"),
  );
}

export function prepare<Outputs>(
  name: string,
  args: VhostArgs | undefined,
  opts: pulumi.ComponentResourceOptions | undefined,
  planner: (input: unknown) => Plan<Outputs>,
): Prepared<Outputs> {
  return reportingProblems(quote(name), () => {
    const plan = planner({ ...args, vhost: plainOr(args?.vhost, DEFAULT_VHOST) });
    const verdicts = new Comparison([plan]).verdicts(plan);
    stopOnErrors(`${quote(name)} could lose messages`, verdicts);

    const vhost = args?.vhost ?? DEFAULT_VHOST;
    const provider = providerIn(opts);
    const scope = scopeOf(provider, vhost);
    scope.claim(name, plan);
    const hasDependencies = typeof vhost !== "string" || opts?.dependsOn !== undefined || opts?.parent !== undefined;
    return { name, plan, vhost, provider, hasDependencies, verdicts, scope };
  });
}

function providerIn({ provider, providers = [], parent }: pulumi.ComponentResourceOptions = {}):
  pulumi.ProviderResource | undefined {
  const given = [provider, ...(Array.isArray(providers) ? providers : Object.values(providers))];
  return (
    given.find((candidate) => rabbitmq.Provider.isInstance(candidate)) ??
    parent?.getProvider("rabbitmq:index/queue:Queue")
  );
}
