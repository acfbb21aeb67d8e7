// Looks at the broker before any of a component's objects change.

import * as pulumi from "@pulumi/pulumi";
import { readFacts } from "../../client/facts";
import { FileError } from "../../client/files";
import { type BrokerAccess, BrokerError, Management } from "../../client/management";
import { nameFault } from "../../model/declaration/names";
import { Comparison, type Verdict } from "../../model/live";
import { quote } from "../../model/util/text";
import { known } from "./inputs";
import { isUnderMocks } from "./mocks";
import { type Prepared, stopOnErrors } from "./prepare";
import { providerAccess } from "./provider-access";
import { currentRun, type VhostScope } from "./scope";

/** The components of one vhost share a reading. */
const readings = new WeakMap<VhostScope, { plans: number; comparison: Promise<Comparison> }>();

export async function brokerCheck(component: pulumi.ComponentResource, prepared: Prepared<unknown>): Promise<void> {
  const { name, verdicts: declared } = prepared;
  const warn = (text: string) => pulumi.log.warn(text, component);
  await Promise.all(declared.map(({ text }) => warn(text)));
  if (isUnderMocks()) return;

  // The component is registered after whatever it depends on, which may be the broker itself.
  await known(component.urn);
  const { refusal } = currentRun();
  if (refusal !== undefined) throw refusal;
  const [access, vhost] = await Promise.all([providerAccess(prepared.provider), known(prepared.vhost)]);
  if (access === undefined || vhost === undefined) {
    return pulumi.log.info(
      "Did not look at the broker, since this run has yet to create it or the vhost. `up` will.",
      component,
    );
  }
  const fault = nameFault(vhost);
  if (fault !== undefined) throw new pulumi.RunError(`vhost: ${fault}`);

  let verdicts: Verdict[];
  try {
    verdicts = await look(new Management(complete(access)), vhost, prepared);
  } catch (error) {
    if (error instanceof FileError) throw new pulumi.RunError(error.message);
    if (!(error instanceof BrokerError)) throw error;
    if (stopsRun(error, prepared)) throw new pulumi.RunError(error.message);
    return warn(`Could not look at the broker, so only the declaration was checked. ${error.message}`);
  }

  const isDeferred = ({ isAbsence }: Verdict) => isAbsence && pulumi.runtime.isDryRun() && prepared.hasDependencies;
  stopOnErrors(
    `${quote(name)} cannot be deployed to this broker`,
    verdicts.filter((verdict) => !isDeferred(verdict)),
  );
  const fresh = verdicts.filter(
    (verdict) => !declared.some(({ rule, name }) => rule === verdict.rule && name === verdict.name),
  );
  await Promise.all(fresh.filter((verdict) => !isDeferred(verdict)).map(({ text }) => warn(text)));
  if (fresh.some(isDeferred)) {
    const names = fresh.filter(isDeferred).map((verdict) => quote(verdict.name));
    await pulumi.log.info(
      `Not on the broker yet: ${names.join(", ")}. \`up\` looks again, once the dependencies exist.`,
      component,
    );
  }
}

function complete({ endpoint, username, password, ...rest }: Partial<BrokerAccess>): BrokerAccess {
  if (!endpoint || !username || !password) {
    throw new pulumi.RunError(
      "The broker's endpoint, username or password is not set. Set rabbitmq:endpoint, rabbitmq:username and " +
        "rabbitmq:password in the stack's config, or RABBITMQ_ENDPOINT, RABBITMQ_USERNAME and RABBITMQ_PASSWORD.",
    );
  }
  if (/\/(api)?$/.test(endpoint)) {
    throw new pulumi.RunError(
      'The endpoint ends in "/" or "/api", so the provider would take every object for deleted. Remove that part.',
    );
  }
  return { endpoint, username, password, ...rest };
}

async function look(management: Management, vhost: string, { scope, plan }: Prepared<unknown>): Promise<Verdict[]> {
  const shared = readings.get(scope);
  if (shared !== undefined && scope.plans.indexOf(plan) < shared.plans) {
    const verdicts = await shared.comparison.then(
      (comparison) => comparison.verdicts(plan),
      () => undefined,
    );
    // That reading may be older than something which this component waited for.
    if (verdicts?.every(({ level }) => level !== "error")) return verdicts;
  }
  const plans = [...scope.plans];
  const wanted = {
    users: plans.some(({ objects }) => objects.some(({ kind }) => kind === "permissions")),
    vhost: plans.some(({ createVhost }) => createVhost),
  };
  const comparison = readFacts(management, vhost, wanted).then((facts) => new Comparison(plans, facts));
  readings.set(scope, { plans: plans.length, comparison });
  return (await comparison).verdicts(plan);
}

/** True only where the provider is sure to fail as well, and less clearly. */
function stopsRun({ fault }: BrokerError, { provider, hasDependencies }: Prepared<unknown>): boolean {
  const isPreview = pulumi.runtime.isDryRun();
  // The provider, unlike this client, follows the proxy variables.
  const isProxied = Object.keys(process.env).some((key) => /^https?_proxy$/i.test(key) && process.env[key]);
  if (fault === "unreachable") return !isPreview && !isProxied;
  // In a preview, an explicit provider's user may be one that this run creates.
  if (fault === "unauthorized") return !isPreview || (provider === undefined && !hasDependencies);
  return fault === "address";
}
