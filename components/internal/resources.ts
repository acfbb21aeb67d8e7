// One provider resource for each object of a plan.

import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import {
  type Binding,
  canonicalJson,
  type Exchange,
  type Permissions,
  type Policy,
  type Queue,
  type Table,
  type User,
  type Value,
} from "../../model/rabbitmq/definitions";
import { isPrimary, PRIMARY_MARK } from "../../model/rabbitmq/roles";
import type { Content, PlannedObject } from "../../model/plan/planner";

/** The provider's resources that a component declares, by their names on the broker. */
export interface Resources {
  exchanges: Record<string, rabbitmq.Exchange>;
  queues: Record<string, rabbitmq.Queue>;
  policies: Record<string, rabbitmq.Policy>;
  users: Record<string, rabbitmq.User>;
  bindings: rabbitmq.Binding[];
}

export interface Placing {
  name: string;
  vhost: pulumi.Input<string>;
  opts: pulumi.CustomResourceOptions;
}

/**
 * Both options are always explicit: inherited by a binding, they would leave its old and new forms live together.
 * What is protected is retained too, so that it survives being unprotected by hand, which Pulumi's refusal suggests.
 */
export function removalOptions({ removal, group }: PlannedObject): pulumi.CustomResourceOptions {
  const protect = removal === "refuse" && group.protect;
  // Creating first would adopt the live object, and then delete it.
  return { protect, retainOnDelete: protect || removal === "retain", deleteBeforeReplace: true };
}

function asStrings(table: Table): Record<string, string> {
  return Object.fromEntries(Object.entries(table).map(([key, value]) => [key, asString(value)]));
}

/** The provider makes a list of nodes from text with commas. */
function asString(value: Value): string {
  return typeof value === "string" ? value : Array.isArray(value) ? value.map(asString).join() : canonicalJson(value);
}

export function newExchange({ name, vhost, opts }: Placing, exchange: Exchange): rabbitmq.Exchange {
  const { type, durable, autoDelete } = exchange;
  const settings = { type, durable, autoDelete, arguments: asStrings(exchange.arguments) };
  const marks = isPrimary(exchange) ? Object.keys(PRIMARY_MARK) : [];
  const ignoreChanges = opts.ignoreChanges ?? marks.map((key) => `settings.arguments["${key}"]`);
  // The provider would preview a change of settings as an update, and then fail.
  return new rabbitmq.Exchange(
    name,
    { name: exchange.name, vhost, settings },
    { ...opts, ignoreChanges, replaceOnChanges: ["settings"] },
  );
}

export function newQueue({ name, vhost, opts }: Placing, queue: Queue): rabbitmq.Queue {
  const settings = {
    durable: queue.durable,
    autoDelete: queue.autoDelete,
    argumentsJson: canonicalJson(queue.arguments),
  };
  // The provider would delete the queue to change these. `migrate` changes them, and a rule stops a run until it has.
  return new rabbitmq.Queue(name, { name: queue.name, vhost, settings }, { ignoreChanges: ["settings"], ...opts });
}

/** `keys` replace the policy's own. */
export function newPolicy(
  { name, vhost, opts }: Placing,
  { pattern, applyTo, priority, ...policy }: Policy,
  keys?: Promise<Table>,
): rabbitmq.Policy {
  const definition = keys?.then(asStrings) ?? asStrings(policy.definition);
  return new rabbitmq.Policy(
    name,
    { name: policy.name, vhost, policy: { pattern, applyTo, priority, definition } },
    opts,
  );
}

type BindingInputs = Omit<rabbitmq.BindingArgs, "vhost" | "arguments">;

export function bindingInputs({ arguments: table, ...binding }: Binding): BindingInputs {
  return { ...binding, argumentsJson: Object.keys(table).length > 0 ? canonicalJson(table) : undefined };
}

export function newBinding({ name, vhost, opts }: Placing, inputs: BindingInputs): rabbitmq.Binding {
  return new rabbitmq.Binding(name, { vhost, ...inputs }, opts);
}

export function newUser({ name, opts }: Placing, user: User, password: pulumi.Input<string> = ""): rabbitmq.User {
  return new rabbitmq.User(name, { name: user.name, tags: user.tags, password: pulumi.secret(password) }, opts);
}

export function newPermissions(
  { name, vhost, opts }: Placing,
  { configure, write, read }: Permissions,
  user: pulumi.Input<string>,
): rabbitmq.Permissions {
  return new rabbitmq.Permissions(name, { user, vhost, permissions: { configure, write, read } }, opts);
}

/** From 3.4 the provider manages these too, and would erase whatever someone else has set. */
export const VHOST_SETTINGS = ["description", "defaultQueueType", "tracing", "maxConnections", "maxQueues"];

const INPUTS = [
  ...["name", "vhost", "settings", "policy", "password", "tags", "permissions", ...VHOST_SETTINGS],
  ...["source", "destination", "destinationType", "routingKey", "arguments", "argumentsJson"],
];

/** For a resource in the state, which `opts` gives as an alias: it stays as it is, and is never deleted. No content is the vhost. */
export function newRetained({ name, vhost, opts }: Placing, content: Content | undefined): pulumi.CustomResource {
  const placing = { name, vhost, opts: { ...opts, retainOnDelete: true, ignoreChanges: INPUTS } };
  switch (content?.kind) {
    case undefined:
      return new rabbitmq.VHost(name, { name: vhost }, placing.opts);
    case "exchange":
      return newExchange(placing, content.object);
    case "queue":
      return newQueue(placing, content.object);
    case "binding":
      return newBinding(placing, bindingInputs(content.object));
    case "policy":
      return newPolicy(placing, content.object);
    case "user":
      return newUser(placing, content.object);
    case "permissions":
      return newPermissions(placing, content.object, content.object.name);
  }
}
