// Queues that are on their way to other arguments, or to another name.

import { identify } from "../../rabbitmq/identity";
import { describeUnmovable, firstUnmovable } from "../../rabbitmq/rebinding";
import type { RoutingNode } from "../../rabbitmq/routing/vhost";
import { nearest, printable, quote } from "../../util/text";
import type { CheckContext } from "../context";
import { defineRule } from "../rule";

const moveUnfinished = defineRule({
  id: "move-unfinished",
  levels: ["error"],
  summary: "A queue that `migrate` has begun to move. It cannot be accepted.",
  *find({ queues, ownership }) {
    for (const { name, marker } of queues) {
      if (marker?.role !== "moving") continue;
      const object = { kind: "queue", name: marker.serves } as const;
      yield {
        level: "error",
        object,
        cause: name,
        isFinal: true,
        concernsPlan: ownership?.refersTo(object),
        message: `It is being moved, and its messages and bindings may be with ${quote(name)}.`,
        fix: "Let rabbitmq-topology migrate finish. If it has stopped, run it again.",
      };
    }
  },
});

function whyNotReplaceable(
  { ownership, run, before }: CheckContext,
  name: string,
  old: RoutingNode | undefined,
  takeOver: boolean,
) {
  const object = { kind: "queue", name } as const;
  const owner = run?.otherOwner(identify("queue", name));
  if (ownership?.declares(object) || ownership?.refersTo(object))
    return ["It is also declared, or referred to.", "Take it out of the declaration, or remove replaces."];
  if (old === undefined) return undefined;
  if (owner !== undefined && !takeOver)
    return [
      `It belongs to the stack ${printable(owner)}.`,
      "To replace it here, set takeOver: true, and then remove it from that stack.",
    ];
  const otherwise = "Remove replaces, and move its clients and then its backlog to the new queue yourself.";
  if ((old.type !== "classic" && old.type !== "quorum") || old.properties.autoDelete)
    return ["It is a stream, or goes with its client, and so cannot forward.", otherwise];
  if (old.fallback.from === "argument" && !old.hasOurParking)
    return [`Its own x-dead-letter-exchange, ${quote(old.fallbackName)}, would get what it should forward.`, otherwise];
  const unmovable = before && firstUnmovable(before, old.incoming);
  return unmovable && [`Its ${describeUnmovable(unmovable)}.`, otherwise];
}

const replacesImpossible = defineRule({
  id: "replaces-impossible",
  levels: ["error", "warning"],
  summary:
    "A queue that `replaces` names, and that is still declared, is another stack's, or cannot forward. A warning if the broker has only one of a similar name.",
  *find(context) {
    const { plan, before } = context;
    const named = new Set<string>();
    for (const { replaces: name, group } of plan?.objects ?? []) {
      if (name === undefined) continue;
      const [object, old] = [{ kind: "queue", name } as const, before?.queues.get(name)];
      const [message, fix = ""] = named.has(name)
        ? ["Two queues replace it.", "Keep one."]
        : (whyNotReplaceable(context, name, old, group.takeOver) ?? []);
      named.add(name);
      const match = { object, cause: name, concernsPlan: true };
      if (message !== undefined)
        yield {
          ...match,
          level: "error",
          isFinal: true,
          message: `${quote(group.name)} cannot replace it. ${message}`,
          fix,
        };
      else if (old === undefined && before !== undefined && !before.queues.has(group.name)) {
        const meant = nearest(name, [...before.queues.keys()]);
        const message = `${quote(group.name)} replaces it, and it is not in this vhost.`;
        if (meant !== undefined) yield { ...match, level: "warning", message, fix: `Did you mean ${quote(meant)}?` };
      }
    }
  },
});

export const MOVE_RULES = [moveUnfinished, replacesImpossible];
