// How the provider that a component uses reaches its broker.

import * as pulumi from "@pulumi/pulumi";
import { ACCESS_SETTINGS, accessSettings, type AccessSettings } from "../../client/access";
import { type BrokerAccess, BrokerError } from "../../client/management";
import { keysIn, PROVIDER_NAMESPACE } from "../../model/declaration/stack-config";

/**
 * In a preview, `apply` runs neither for a setting that is unknown nor for one that was left out, and only the second
 * may come from the environment. This method, which the SDK leaves out of its types, tells them apart.
 */
interface SettingOutput {
  promise(withUnknowns: true): Promise<unknown>;
}

/**
 * Those that it was given. Undefined only in a preview, while one depends on something that the run has yet to create.
 * Otherwise that throws a `BrokerError`.
 */
export async function providerSettings(
  provider: pulumi.ProviderResource | undefined,
): Promise<AccessSettings | undefined> {
  if (provider === undefined) return accessSettings(keysIn(PROVIDER_NAMESPACE, pulumi.runtime.allConfig()));
  const outputs = provider as unknown as Partial<Record<keyof BrokerAccess, SettingOutput>>;
  const settings = await Promise.all(
    ACCESS_SETTINGS.map(async (key) => [key, await outputs[key]?.promise(true)] as const),
  );
  if (outputs.endpoint !== undefined && !settings.some(([, value]) => pulumi.isUnknown(value))) {
    return accessSettings(Object.fromEntries(settings));
  }
  if (pulumi.runtime.isDryRun()) return undefined;
  throw new BrokerError(
    "address",
    "The provider's settings are not known, so the broker cannot be checked. Include what they depend on in this run.",
  );
}
