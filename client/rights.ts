// What the user may delete. Only an administrator can read permissions, so each question is a request that the broker
// checks for rights first, and then refuses as invalid.

import type { ObjectKind } from "../model/rabbitmq/definitions";
import { BrokerError, type Management } from "./management";

async function isPermitted(request: Promise<unknown>): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    if (!(error instanceof BrokerError) || !["forbidden", "failed", "not-found"].includes(error.fault)) throw error;
    return error.fault !== "forbidden";
  }
}

export function mayDelete(management: Management, vhost: string, kind: ObjectKind, name: string): Promise<boolean> {
  // No object has such an argument, and none can be made with it.
  const invalid =
    kind === "queue"
      ? { arguments: { "x-dead-letter-exchange": 0 } }
      : { type: "direct", arguments: { "alternate-exchange": 0 } };
  return isPermitted(management.send("PUT", [`${kind}s`, vhost, name], {}, { durable: true, ...invalid }));
}

/** Whether an exchange may be unbound from itself. A permission does not tell it from the queue of its name, which is missing. */
export function mayUnbindFromItself(management: Management, vhost: string, exchange: string): Promise<boolean> {
  return isPermitted(management.send("POST", ["bindings", vhost, "e", exchange, "q", exchange], {}, {}));
}

export async function mayDeletePolicies(management: Management): Promise<boolean> {
  const { tags } = await management.get<{ tags: string[] | string }>(["whoami"]);
  return String(tags)
    .split(",")
    .some((tag) => tag === "policymaker" || tag === "administrator");
}
