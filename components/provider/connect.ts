// How one of our resources reaches its broker: as the RabbitMQ provider of its component does.

import * as pulumi from "@pulumi/pulumi";
import { ACCESS_SETTINGS, accessForProvider, accessSettings } from "../../client/access";
import { Management } from "../../client/management";
import { PROVIDER_NAMESPACE } from "../../model/declaration/stack-config";
import type { Stored } from "./inputs";

/** A provider in a plugin gets its secrets wrapped. */
export function inClear<Fields extends object>(fields: Fields): Fields {
  return Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [key, pulumi.runtime.unwrapRpcSecret(value)]),
  ) as Fields;
}

/** The default RabbitMQ provider's settings, as JSON. */
export function settingsIn(config: Pick<pulumi.dynamic.Config, "get"> | undefined): string {
  return JSON.stringify(
    Object.fromEntries(ACCESS_SETTINGS.map((key) => [key, config?.get(`${PROVIDER_NAMESPACE}:${key}`)])),
  );
}

/** Whatever `settings` leave out comes from the environment. */
export function connect({ settings = "{}" }: Pick<Stored, "settings">): Management {
  return new Management(accessForProvider(accessSettings(JSON.parse(settings) as Record<string, unknown>)));
}
