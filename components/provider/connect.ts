// How one of our resources reaches its broker: as the RabbitMQ provider of its component does.

import * as pulumi from "@pulumi/pulumi";
import { accessForProvider, type AccessSettings, accessSettings } from "../../client/access";
import { Management } from "../../client/management";
import { keysIn, PROVIDER_NAMESPACE } from "../../model/declaration/stack-config";
import type { Stored } from "./inputs";

/** A provider in a plugin gets its secrets wrapped. */
export function inClear<Fields extends object>(fields: Fields): Fields {
  return Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [key, pulumi.runtime.unwrapRpcSecret(value)]),
  ) as Fields;
}

/** The engine gives each of its plugins the stack's config as it is now. */
export const defaultSettings = (): AccessSettings =>
  accessSettings(keysIn(PROVIDER_NAMESPACE, pulumi.runtime.allConfig()));

export function connect({ settings }: Pick<Stored, "settings">): Management {
  return new Management(
    accessForProvider(settings === undefined ? defaultSettings() : (JSON.parse(settings) as AccessSettings)),
  );
}
