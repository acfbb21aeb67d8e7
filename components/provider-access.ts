// How the provider that a component uses reaches its broker.

import type * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { accessFromEnvironment, type BrokerAccess } from "../client/management";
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
  const settings = await known(Object.fromEntries(SETTINGS.map((key) => [key, source[key]])));
  if (settings === undefined) return undefined;

  const given = Object.fromEntries(Object.entries(settings).filter(([, value]) => value));
  const environment = accessFromEnvironment();
  if (provider === undefined)
    return { ...environment, ...given, insecure: rabbitmq.config.insecure ?? environment.insecure };
  // An explicit provider never takes these from the environment, which may describe another broker.
  return { ...environment, endpoint: undefined, username: undefined, password: undefined, ...given };
}
