// Looks at the broker before any of a component's objects change.

import * as pulumi from "@pulumi/pulumi";
import { type BrokerAccess, BrokerError, Management } from "../client/management";
import type { Prepared } from "./prepare";
import { known } from "./inputs";
import { providerAccess } from "./provider-access";

export async function preflight(component: pulumi.ComponentResource, prepared: Prepared<unknown>): Promise<void> {
  // The component is registered after whatever it depends on, which may be the broker itself.
  await known(component.urn);
  const access = await providerAccess(prepared.provider);
  if (access?.endpoint === undefined) return;
  try {
    await new Management(access as BrokerAccess).get(["overview"]);
  } catch (error) {
    if (error instanceof BrokerError) throw new pulumi.RunError(error.message);
    throw error;
  }
}
