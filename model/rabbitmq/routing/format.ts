// A trace as a tree, for people.

import { formatDuration } from "../../util/duration";
import { quote } from "../../util/text";
import { groupBy } from "../../util/collections";
import { describeSource } from "./policies";
import type { End, Hop } from "./router";
import type { Trace } from "./trace";
import { describeObject, type VhostIndex } from "./vhost";

const DEEPEST_INDENT = 24;

const ENDS: Record<End, string> = {
  queued: "",
  missing: "does not exist",
  internal: "is internal, so clients cannot publish to it",
  unmatched: "no binding matches, and it has no alternate exchange",
  visited: "already reached, so not again",
  dropped: "it has no dead-letter exchange",
  cycle: "not delivered, since it died here before and has not been rejected since",
  loop: "back as before, so this repeats for ever",
};

function reason({ via, binding, setting = {}, key }: Hop, source: string | undefined): string {
  if (binding !== undefined) {
    if (source === "fanout") return "by a binding, which takes any key";
    return source === "headers" ? `by binding ${quote(binding.arguments)}` : `by binding ${quote(binding.routingKey)}`;
  }
  if (via === "alternate") return `as the alternate exchange, set by ${describeSource(setting)}`;
  if (via === "dead-letter") return `as a dead letter with key ${quote(key)}, set by ${describeSource(setting)}`;
  return via === "delay" ? "once the delay is over" : via === "name" ? "by its name" : "";
}

function describeHop(index: VhostIndex, hop: Hop, parent: Hop | undefined): string {
  const node = index.find(hop);
  const ttl = hop.death === "expired" ? node?.settings.get("message-ttl").value : undefined;
  const events = [
    typeof ttl === "number" && ttl > 0 ? `expires after ${formatDuration(ttl)}` : hop.death,
    hop.end && ENDS[hop.end],
    hop.held && "held here, since no queue takes it",
    hop.doubt && `cannot tell: ${hop.doubt}`,
  ].filter(Boolean);
  const type = hop.kind === "exchange" && hop.name !== "" && node?.type ? `(${quote(node.type).slice(1, -1)})` : "";
  const head = [describeObject(hop), type, reason(hop, parent && index.find(parent)?.routingType)]
    .filter(Boolean)
    .join(" ");
  return events.length > 0 ? `${head}: ${events.join("; ")}` : head;
}

function verdict({ outcome, endsIn, certain }: Trace): string {
  const kept = `in ${endsIn.map(quote).join(", ")}${certain ? "" : ", and perhaps elsewhere"}.`;
  if (outcome === "kept") return `Kept ${kept}`;
  const text = {
    refused: "Refused: the broker closes the publisher's channel.",
    lost: "Lost: confirmed to the publisher, then dropped.",
    held: "Held: a dead letter has nowhere to go, and 32 such block their queue.",
    loops: "Retried for ever.",
    unknown: "Cannot tell where it ends.",
  }[outcome];
  return endsIn.length > 0 ? `${text} Another copy is kept ${kept}` : text;
}

export function formatTrace(index: VhostIndex, trace: Trace): string {
  const { hops } = trace;
  const children = groupBy(hops.keys(), (position) => hops[position]?.from);
  const lines: string[] = [];
  const pending = [{ position: 0, depth: 0 }];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const hop = hops[next.position];
    if (hop === undefined) continue;
    const indent = next.depth === 0 ? "" : `${"  ".repeat(Math.min(next.depth, DEEPEST_INDENT))}→ `;
    lines.push(indent + describeHop(index, hop, hops[hop.from ?? -1]));
    const depth = next.depth + 1;
    for (const position of children.get(next.position)?.toReversed() ?? []) pending.push({ position, depth });
  }
  return `${lines.join("\n")}\n\n${verdict(trace)}`;
}
