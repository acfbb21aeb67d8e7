// How an object of a vhost is named in sets, maps and records, such as "queue billing". The format is permanent.

import { type Binding, bindingIdentity, type Content, type Definitions } from "./definitions";

type Kind = Content["kind"] | "vhost" | "record";

/** Equal for two objects of one vhost exactly when the broker holds them as one. */
export type Identity = `${Kind} ${string}`;

export const identify = (kind: Kind, name: string): Identity => `${kind} ${name}`;

export function identityOf(thing: Content | { kind: Kind; name: string }): Identity {
  if ("name" in thing) return identify(thing.kind, thing.name);
  return thing.kind === "binding" ? identityOfBinding(thing.object) : identify(thing.kind, thing.object.name);
}

export const identityOfBinding = (binding: Binding): Identity => identify("binding", bindingIdentity(binding));

/** Of its source and its destination. */
export function endsOf({ source, destinationType, destination }: Binding): [Identity, Identity] {
  return [identify("exchange", source), identify(destinationType, destination)];
}

export function parseIdentity(identity: string): { kind: Kind; name: string } {
  const space = identity.indexOf(" ");
  return { kind: identity.slice(0, space) as Kind, name: identity.slice(space + 1) };
}

/** Undefined for the identity of anything else. */
export function bindingWith(identity: string): Binding | undefined {
  const { kind, name } = parseIdentity(identity);
  if (kind !== "binding") return undefined;
  const [source, destinationType, destination, routingKey, table] = JSON.parse(name) as unknown[];
  return { source, destinationType, destination, routingKey, arguments: table } as Binding;
}

/** A vhost's exchanges, queues, bindings and policies, by identity. */
export function contentsOf({ exchanges, queues, bindings, policies }: Definitions): Map<string, Content> {
  const contents = [
    ...exchanges.map((object): Content => ({ kind: "exchange", object })),
    ...queues.map((object): Content => ({ kind: "queue", object })),
    ...bindings.map((object): Content => ({ kind: "binding", object })),
    ...policies.map((object): Content => ({ kind: "policy", object })),
  ];
  return new Map(contents.map((content) => [identityOf(content), content]));
}
