// How the provider that a component uses reaches its broker.

import type * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { accessFromEnvironment, type BrokerAccess } from "../../client/management";
import { known } from "./inputs";

const SETTINGS = [
  "endpoint",
  "username",
  "password",
  "cacertFile",
  "clientcertFile",
  "clientkeyFile",
  "proxy",
] as const;

/** Undefined while the provider's settings depend on something that this run has yet to create. */
export async function providerAccess(
  provider: pulumi.ProviderResource | undefined,
): Promise<Partial<BrokerAccess> | undefined> {
  const source = provider === undefined ? rabbitmq.config : (provider as Partial<rabbitmq.Provider>);
  // One by one, because in a preview a setting that was left out reads as unknown.
  const settings = await Promise.all(SETTINGS.map(async (key) => [key, await known(source[key])] as const));
  const given: Partial<BrokerAccess> = Object.fromEntries(settings.filter(([, value]) => value));

  const environment = accessFromEnvironment();
  if (provider === undefined)
    return { ...environment, ...given, insecure: rabbitmq.config.insecure ?? environment.insecure };
  // An explicit provider requires these three, so the environment's, which may be another broker's, are never used.
  return given.endpoint && given.username && given.password ? { ...environment, ...given } : undefined;
}
