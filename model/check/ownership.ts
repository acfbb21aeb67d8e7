// What a plan declares, and what it only counts on.

import type { VhostPlan } from "../plan/combine";
import type { Attachment } from "../plan/planner";
import { identify } from "../rabbitmq/identity";
import { markerOf, traitsOf } from "../rabbitmq/roles";
import type { Named } from "./terms";

export class Ownership {
  /** By queue, where a policy gives it parking. */
  readonly attachments = new Map<string, Attachment>();
  private readonly declared = new Set<string>();
  private readonly referred: Set<string>;
  private readonly listed = new Set<string>();
  private readonly fed: Set<string>;

  constructor({ definitions, objects }: VhostPlan) {
    for (const { kind, object, group, identity, attaches } of objects) {
      if (attaches) this.attachments.set(attaches.queue, attaches);
      if (kind === "binding") continue;
      this.declared.add(kind === "permissions" ? identify("user", object.name) : identity);
      if (group.kind === "policy") this.listed.add(object.name);
    }
    this.referred = new Set(definitions.references.map(({ kind, name }) => identify(kind, name)));
    const feeders = new Set(
      definitions.exchanges.filter((exchange) => traitsOf(markerOf(exchange)?.role).feeds).map(({ name }) => name),
    );
    const feeding = definitions.bindings.filter(({ source }) => feeders.has(source));
    this.fed = new Set(feeding.map(({ destinationType, destination }) => identify(destinationType, destination)));
  }

  declares({ kind, name }: Named): boolean {
    return this.declared.has(identify(kind, name));
  }

  declaresPolicy(name: string): boolean {
    return this.declares({ kind: "policy", name });
  }

  /** The user wrote this policy out. The plan's others were made for one queue, exchange or prefix. */
  listsPolicy(name: string): boolean {
    return this.listed.has(name);
  }

  refersTo({ kind, name }: Named): boolean {
    return this.referred.has(identify(kind, name));
  }

  attachesTo({ kind, name }: Named): boolean {
    return kind === "queue" && this.attachments.has(name);
  }

  /** The plan sends failed messages here, and counts on their being kept. */
  keepsFailuresIn({ kind, name }: Named): boolean {
    return this.fed.has(identify(kind, name));
  }
}
