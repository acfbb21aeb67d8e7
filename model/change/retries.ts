// A plan's retries in a few words, for a reviewer.

import type { VhostPlan } from "../plan/combine";
import { canonicalJson, type Exchange, type Queue } from "../rabbitmq/definitions";
import { markerOf, type Role } from "../rabbitmq/roles";
import { groupBy } from "../util/collections";
import { formatDuration } from "../util/duration";
import { exactPattern } from "../util/text";

/** By work queue or by primary exchange, the delays of its wait queues. */
function delaysIn({ definitions }: VhostPlan, entrance: Role, wait: Role): Map<string, string[]> {
  const serving = (role: Role, object: Queue | Exchange) =>
    markerOf(object)?.role === role ? markerOf(object)?.serves : undefined;
  const waits = groupBy(definitions.queues, (queue) => serving(wait, queue));
  const served = definitions.exchanges.flatMap((exchange) => serving(entrance, exchange) ?? []);
  return new Map(
    served.map((name) => [
      name,
      (waits.get(name) ?? []).map((queue) => formatDuration(Number(queue.arguments["x-message-ttl"]))),
    ]),
  );
}

/** By work queue that has parking. */
export const retriesIn = (plan: VhostPlan): Map<string, string[]> => delaysIn(plan, "retry", "wait");

/** Such as `billing: "5s, 1m; maxLength 1000"`, so that Pulumi's own diff shows an edit. */
export function outline(plan: VhostPlan): Record<"queues" | "chains", Record<string, string>> {
  const limits = new Map(plan.definitions.policies.map(({ pattern, definition }) => [pattern, definition]));
  const queues = [...retriesIn(plan)].map(([queue, delays]) => {
    const {
      "message-ttl": ttl,
      "max-length": length,
      "max-length-bytes": bytes,
    } = limits.get(exactPattern(queue)) ?? {};
    const settings = Object.entries({ ttl: ttl && formatDuration(Number(ttl)), maxLength: length, maxBytes: bytes });
    const stated = settings.flatMap(([name, value]) =>
      value === undefined ? [] : `${name} ${canonicalJson(value).replaceAll('"', "")}`,
    );
    return [queue, [delays.join(", ") || "no retries", ...stated].join("; ")];
  });
  const chains = [...delaysIn(plan, "control", "delay")].map(([primary, delays]) => [
    primary,
    delays.reverse().join(", ") || "any delay",
  ]);
  return {
    queues: Object.fromEntries(queues) as Record<string, string>,
    chains: Object.fromEntries(chains) as Record<string, string>,
  };
}
