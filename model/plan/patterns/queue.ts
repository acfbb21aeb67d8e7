// The three kinds of queue that patterns are built from: any queue with a user's settings, a holding queue, a wait queue.

import { distance } from "fastest-levenshtein";
import type { HoldingQueueArgs, QueueSettings, QueueType } from "../../declaration/arguments";
import { QUEUE_TYPES, type StatedRole, type Table } from "../../rabbitmq/definitions";
import { isMarkerArgument, marker, type Role } from "../../rabbitmq/roles";
import { parseDuration } from "../../util/duration";
import { exactPattern } from "../../util/text";
import type { BindingTarget, PlannedObject, Planner } from "../planner";
import { OWN_PRIORITY, planOwnPolicy } from "./policy";

/** 4.x drops a message on its 21st delivery by default, and 3.10 takes -1 to mean none at all. */
export const NO_DELIVERY_LIMIT = 2 ** 31 - 1;

/** At-least-once dead-lettering silently turns itself off under any other overflow setting. */
export const LOSSLESS_DEAD_LETTERING = { "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish" };

const SETTING_FOR_ARGUMENT = new Map([
  ["x-queue-type", "type"],
  ["x-max-priority", "maxPriority"],
  ["x-message-ttl", "ttl"],
  ["x-max-length", "maxLength"],
  ["x-max-length-bytes", "maxBytes"],
  ["x-dead-letter-exchange", "a work queue's deadLetter"],
  ["x-dead-letter-routing-key", "a work queue's deadLetter"],
  ["x-single-active-consumer", "a work queue's singleActiveConsumer"],
]);

/** The setting whose argument is a letter or two away. The broker stores an unknown argument without a word. */
function slipFor(key: string): string | undefined {
  return [...SETTING_FOR_ARGUMENT].find(([argument]) => distance(key, argument) <= 2)?.[1];
}

export function typeOf(settings: QueueSettings): QueueType {
  return settings.type ?? "quorum";
}

export interface QueuePlacement {
  after?: PlannedObject[];
  /** Keys for the policy that holds the queue's limits, since only one applies, and what must exist before them. */
  policy?: { keys: Table; after: PlannedObject[]; priority?: number };
  /** Its limits are in a policy that is planned already. */
  hasPolicy?: boolean;
  role?: StatedRole;
}

/** Declares a queue with `ours` and the user's arguments, or refers to it if it exists. Returns its arguments. */
export function planQueue(
  planner: Planner,
  name: string,
  settings: QueueSettings,
  ours: Table,
  { after = [], policy, hasPolicy, role }: QueuePlacement = {},
): Table {
  if (settings.existing) {
    planner.refuse(
      settings,
      ["maxPriority", "ttl", "maxLength", "maxBytes", ...(hasPolicy ? [] : (["policy"] as const)), "arguments"],
      "An existing queue is only bound, never changed. Remove this, or declare a new queue.",
    );
    planner.refer("queue", name, settings.type, role);
    return {};
  }

  const type = typeOf(settings);
  if (type !== "classic") {
    planner.refuse(
      settings,
      ["maxPriority"],
      'Only a classic queue takes a highest priority. Set type: "classic", or remove this.',
    );
  }
  if (type === "stream") {
    planner.refuse(
      settings,
      ["ttl", "maxLength"],
      "A stream does not take this. Use maxBytes, or max-age in policy.definition.",
    );
  }
  for (const key of Object.keys(settings.arguments ?? {})) {
    const setting = SETTING_FOR_ARGUMENT.get(key);
    if (setting !== undefined) planner.at("arguments", key).problem(`This has its own setting. Use ${setting}.`);
    else if (slipFor(key) !== undefined)
      planner.at("arguments", key).problem(`RabbitMQ would ignore this. Did you mean ${slipFor(key)}?`);
    else if (Object.hasOwn(ours, key) || isMarkerArgument(key)) {
      planner
        .at("arguments", key)
        .problem("The pattern sets this argument, to keep messages from being lost. Remove it.");
    }
  }

  const table = {
    ...settings.arguments,
    ...ours,
    ...(settings.maxPriority && { "x-max-priority": settings.maxPriority }),
  };
  const limits = hasPolicy ? [] : planLimits(planner, name, settings, table, policy);
  planner.queue(name, type, table, { after: [...after, ...limits] });
  return { "x-queue-type": type, ...table };
}

export function limitsPolicyName(queue: string): string {
  return `${queue}.limits`;
}

/** Limits go in a policy, because changing an argument replaces the queue. `table` has the queue's arguments. */
export function limitKeys(settings: QueueSettings, table: Table): Table {
  const keys: Table = {};
  if (settings.ttl !== undefined) keys["message-ttl"] = parseDuration(settings.ttl);
  if (settings.maxLength !== undefined) keys["max-length"] = settings.maxLength;
  if (settings.maxBytes !== undefined) keys["max-length-bytes"] = settings.maxBytes;
  const bounded = settings.maxLength !== undefined || settings.maxBytes !== undefined;
  if (bounded && typeOf(settings) !== "stream" && !("x-overflow" in table)) keys.overflow = "reject-publish";
  return keys;
}

function planLimits(
  planner: Planner,
  queue: string,
  settings: QueueSettings,
  table: Table,
  ours: QueuePlacement["policy"],
): PlannedObject[] {
  const definition: Table = { ...ours?.keys, ...limitKeys(settings, table) };
  if (Object.keys({ ...definition, ...settings.policy?.definition }).length === 0) return [];

  const policy = {
    name: limitsPolicyName(queue),
    pattern: exactPattern(queue),
    // Amazon MQ adds mirroring to a policy for all queues, and any but a classic queue then passes it over.
    applyTo: planner.brokerCan("policiesByQueueType") ? QUEUE_TYPES[typeOf(settings)] : "queues",
    priority: ours?.priority ?? OWN_PRIORITY,
    definition,
  };
  return [planOwnPolicy(planner, policy, settings.policy, { after: ours?.after })];
}

export function planHoldingQueue(
  planner: Planner,
  defaultName: string,
  role: Role,
  serves: string,
  args: HoldingQueueArgs = {},
  placement?: QueuePlacement,
): BindingTarget {
  const name = args.name ?? defaultName;
  if (args.type === "stream") {
    planner.at("type").problem('Messages cannot be taken out of a stream to replay them. Use "quorum" or "classic".');
  }
  planQueue(
    planner,
    name,
    args,
    {
      ...marker(role, serves),
      "x-overflow": "reject-publish",
      ...(typeOf(args) === "quorum" && { "x-delivery-limit": NO_DELIVERY_LIMIT }),
    },
    placement,
  );
  return { kind: "queue", name };
}

export interface Wait {
  name: string;
  role: Role;
  serves: string;
  delay: number;
  /** The exchange that takes a message once its time is up. */
  then: string;
  after: PlannedObject[];
}

/** A wait queue never changes: another delay is another queue, and the old one is left to drain. */
export function planWaitQueue(planner: Planner, { name, role, serves, delay, then, after }: Wait): BindingTarget {
  const own = { "x-dead-letter-exchange": then, "x-message-ttl": delay, "x-delivery-limit": NO_DELIVERY_LIMIT };
  const table = Object.assign(marker(role, serves), LOSSLESS_DEAD_LETTERING, own);
  planner.queue(name, "quorum", table, { after });
  return { kind: "queue", name };
}
