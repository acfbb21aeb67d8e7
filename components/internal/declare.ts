// Declares a plan as a component's children.

import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import type { PlannedObject } from "../../model/plan/planner";
import { groupBy } from "../../model/util/collections";
import { brokerCheck } from "./broker-check";
import { guardName, logicalName, objectName } from "../../model/change/logical-names";
import { type Prepared, typeToken } from "./prepare";
import {
  newBinding,
  newExchange,
  newPermissions,
  newPolicy,
  newQueue,
  newUser,
  type Placing,
  removalOptions,
  type Resources,
} from "./resources";
import { withoutStackTraces } from "./stack-traces";

/** These resolve only once every child exists, so that whatever uses them waits. */
export interface Declared<Outputs> {
  outputs: pulumi.Output<Outputs>;
  vhost: pulumi.Output<string>;
  /** For a name that a component may not have. */
  later: (name: string | undefined) => pulumi.Output<string> | undefined;
}

/** From 3.4 the provider manages these too, and would erase whatever someone else has set. */
const VHOST_SETTINGS = ["description", "defaultQueueType", "tracing", "maxConnections", "maxQueues"];

// Not a field of the components, since Pulumi would publish that as an output in other languages.
const resourcesByComponent = new WeakMap<pulumi.Resource, Resources>();

export function resourcesOf(component: pulumi.Resource): Resources {
  return resourcesByComponent.get(component) ?? { exchanges: {}, queues: {}, policies: {}, users: {}, bindings: [] };
}

export function declare<Outputs>(parent: pulumi.ComponentResource, prepared: Prepared<Outputs>): Declared<Outputs> {
  const { name, plan, scope, vhost } = prepared;
  // Every child waits for this, so none is touched until the broker has been checked.
  const passed = brokerCheck(parent, prepared);
  if (plan.createVhost && scope.createdVhost === undefined) {
    // Never deleted: that would take with it all that other stacks and applications keep there.
    const opts = {
      parent,
      dependsOn: passed.then(() => []),
      protect: false,
      retainOnDelete: true,
      ignoreChanges: VHOST_SETTINGS,
    };
    scope.createdVhost = new rabbitmq.VHost(logicalName(name, "vhost"), { name: vhost }, opts);
  }
  // By then a later component has been constructed too, and it may be the one that creates the vhost.
  const ready = passed.then(() => (scope.createdVhost ? [scope.createdVhost] : []));

  const guards = withoutStackTraces(() => declareGuards(parent, name, declareObjects(parent, prepared, ready)));
  const exist = pulumi.all(guards.map((guard) => guard.urn));
  return {
    outputs: exist.apply(() => plan.outputs),
    vhost: exist.apply(() => pulumi.output(vhost)),
    later: (value) => (value === undefined ? undefined : exist.apply(() => value)),
  };
}

function declareObjects(
  parent: pulumi.ComponentResource,
  { name, plan, scope, passwords, vhost }: Prepared<unknown>,
  ready: Promise<pulumi.Resource[]>,
): Map<PlannedObject, pulumi.CustomResource> {
  const resources = resourcesOf(parent);
  resourcesByComponent.set(parent, resources);

  function create(planned: PlannedObject, placing: Placing): pulumi.CustomResource {
    function named<T extends pulumi.CustomResource & { name: pulumi.Output<string> }>(resource: T): T {
      scope.publish(planned, resource.name);
      return resource;
    }
    switch (planned.kind) {
      case "exchange":
        return (resources.exchanges[planned.object.name] = named(newExchange(placing, planned.object)));
      case "queue":
        return (resources.queues[planned.object.name] = named(newQueue(placing, planned.object)));
      case "policy":
        return (resources.policies[planned.object.name] = newPolicy(placing, planned.object));
      case "user":
        return (resources.users[planned.object.name] = named(
          newUser(placing, planned.object, passwords?.get(planned.object.name)),
        ));
      case "permissions":
        return newPermissions(placing, planned.object, scope.nameOf("user", planned.object.name));
      case "binding": {
        const { source, destination, destinationType } = planned.object;
        const ends = {
          source: scope.nameOf("exchange", source),
          destination: scope.nameOf(destinationType, destination),
        };
        const binding = newBinding(placing, planned.object, ends);
        resources.bindings.push(binding);
        return binding;
      }
    }
  }

  const children = new Map<PlannedObject, pulumi.CustomResource>();
  for (const planned of plan.objects) {
    const dependsOn = ready.then((first) => [
      ...first,
      ...(planned.after ?? []).flatMap((earlier) => children.get(earlier) ?? []),
    ]);
    children.set(
      planned,
      create(planned, {
        name: objectName(name, planned),
        vhost,
        opts: { parent, dependsOn, ...removalOptions(planned) },
      }),
    );
  }
  return children;
}

/**
 * A guard depends on all of its group, so Pulumi must delete it first; being protected, it stops the run there.
 * Without one, a run that skips its preview deletes a queue's bindings before it is refused the queue.
 */
function declareGuards(
  parent: pulumi.Resource,
  name: string,
  children: Map<PlannedObject, pulumi.CustomResource>,
): pulumi.Resource[] {
  // An application must stay free to go, so it shelters behind another group's guard.
  const shelter = [...children.keys()].find(({ group }) => group.protect)?.group;
  const units = groupBy(children, ([{ group }]) => (group.kind === "application" ? (shelter ?? group) : group));
  return [...units].map(([group, members]) => {
    const opts = { parent, dependsOn: members.map(([, child]) => child), protect: group.protect };
    return new pulumi.ComponentResource(typeToken("Guard"), guardName(name, group), {}, opts);
  });
}
