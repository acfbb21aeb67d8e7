// What a component tells a command that reads the program, or later reads the state.

import { channel } from "node:diagnostics_channel";
import type * as pulumi from "@pulumi/pulumi";
import { partsOf } from "../../model/change/state";
import { type Announcement, type Constructed, READING_CHANNEL } from "../../model/declaration/constructed";
import { known } from "./inputs";

const readers = channel(READING_CHANNEL);

/** The command then judges the declaration itself, and nothing is deployed. */
export const isBeingRead = (): boolean => readers.hasSubscribers;

/** `args` are as the program gave them. */
export function announce(name: string, args: unknown, constructed: Promise<Constructed>): void {
  readers.publish({ name, args, constructed } satisfies Announcement);
}

export async function providerName(provider: pulumi.ProviderResource | undefined): Promise<string | undefined> {
  return provider && partsOf((await known(provider.urn)) ?? "").name;
}
