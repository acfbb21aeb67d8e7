// Declares a plan as a component's children.

import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import type { Part } from "../../model/plan/planner";
import { groupBy } from "../../model/util/collections";
import { known } from "./inputs";
import { guardName, logicalName, partName } from "./logical-names";
import { preflight } from "./broker-check";
import { type Prepared, typeToken } from "./prepare";
import {
  careOptions,
  newBinding,
  newExchange,
  newPermissions,
  newPolicy,
  newQueue,
  newUser,
  type Placing,
  type Resources,
} from "./resources";
import { skipLeakTraces, withoutStackTraces } from "./stack-traces";

/** These resolve only once every child exists, so that whatever uses them waits. */
export interface Declared<Outputs> {
  outputs: pulumi.Output<Outputs>;
  vhost: pulumi.Output<string>;
  /** For a name that a component may not have. */
  later: (name: string | undefined) => pulumi.Output<string> | undefined;
}

// Not a field of the components, since Pulumi would publish that as an output in other languages.
const resourcesByComponent = new WeakMap<pulumi.Resource, Resources>();

export function resourcesOf(component: pulumi.Resource): Resources {
  return resourcesByComponent.get(component) ?? { exchanges: {}, queues: {}, policies: {}, users: {}, bindings: [] };
}

export function declare<Outputs>(parent: pulumi.ComponentResource, prepared: Prepared<Outputs>): Declared<Outputs> {
  const { name, plan, scope, vhost } = prepared;
  // Every child waits for this, so none is touched until the broker has been looked at.
  const passed = preflight(parent, prepared);
  if (plan.createVhost && scope.createdVhost === undefined) {
    // Never deleted: that would take with it all that other stacks and applications keep there.
    const opts = { parent, dependsOn: passed.then(() => []), protect: false, retainOnDelete: true };
    scope.createdVhost = new rabbitmq.VHost(logicalName(name, "vhost"), { name: vhost }, opts);
  }
  // By then a later component has been constructed too, and it may be the one that creates the vhost.
  const ready = passed.then(() => (scope.createdVhost ? [scope.createdVhost] : []));

  const guards = withoutStackTraces(() => declareGuards(parent, name, declareParts(parent, prepared, ready)));
  const exist = pulumi.all(guards.map((guard) => guard.urn));
  skipLeakTraces(passed.then(() => known(exist)));
  return {
    outputs: exist.apply(() => plan.outputs),
    vhost: exist.apply(() => pulumi.output(vhost)),
    later: (value) => (value === undefined ? undefined : exist.apply(() => value)),
  };
}

function declareParts(
  parent: pulumi.ComponentResource,
  { name, plan, scope, passwords, vhost }: Prepared<unknown>,
  ready: Promise<pulumi.Resource[]>,
): Map<Part, pulumi.CustomResource> {
  const resources = resourcesOf(parent);
  resourcesByComponent.set(parent, resources);

  function create(part: Part, placing: Placing): pulumi.CustomResource {
    function named<T extends pulumi.CustomResource & { name: pulumi.Output<string> }>(resource: T): T {
      scope.publish(part, resource.name);
      return resource;
    }
    switch (part.kind) {
      case "exchange":
        return (resources.exchanges[part.object.name] = named(newExchange(placing, part.object)));
      case "queue":
        return (resources.queues[part.object.name] = named(newQueue(placing, part.object)));
      case "policy":
        return (resources.policies[part.object.name] = newPolicy(placing, part.object));
      case "user":
        return (resources.users[part.object.name] = named(
          newUser(placing, part.object, passwords?.get(part.object.name)),
        ));
      case "permissions":
        return newPermissions(placing, part.object, scope.nameOf("user", part.object.name));
      case "binding": {
        const { source, destination, destinationType } = part.object;
        const ends = {
          source: scope.nameOf("exchange", source),
          destination: scope.nameOf(destinationType, destination),
        };
        const binding = newBinding(placing, part.object, ends);
        resources.bindings.push(binding);
        return binding;
      }
    }
  }

  const children = new Map<Part, pulumi.CustomResource>();
  for (const part of plan.parts) {
    const dependsOn = ready.then((first) => [
      ...first,
      ...(part.after ?? []).flatMap((earlier) => children.get(earlier) ?? []),
    ]);
    children.set(
      part,
      create(part, { name: partName(name, part), vhost, opts: { parent, dependsOn, ...careOptions(part) } }),
    );
  }
  return children;
}

/**
 * A guard depends on all of its unit, so Pulumi must delete it first; being protected, it stops the run there.
 * Without one, a run that skips its preview deletes a queue's bindings before it is refused the queue.
 */
function declareGuards(
  parent: pulumi.Resource,
  name: string,
  children: Map<Part, pulumi.CustomResource>,
): pulumi.Resource[] {
  // An application must stay free to go, so it shelters behind another unit's guard.
  const shelter = [...children.keys()].find(({ unit }) => unit.protect)?.unit;
  const units = groupBy(children, ([{ unit }]) => (unit.kind === "application" ? (shelter ?? unit) : unit));
  return [...units].map(([unit, members]) => {
    const opts = { parent, dependsOn: members.map(([, child]) => child), protect: unit.protect };
    return new pulumi.ComponentResource(typeToken("Guard"), guardName(name, unit), {}, opts);
  });
}
