// Messages that try a topology: one that a binding matches, and one that as few as possible do.

import type { Binding, Table } from "../rabbitmq/definitions";
import { headerRule, topicWords } from "../rabbitmq/routing/matchers";
import type { Message } from "../rabbitmq/routing/router";
import type { RoutingNode, VhostIndex } from "../rabbitmq/routing/vhost";

/** How far each trial message is followed, which keeps the whole check linear. The longest retry takes about 90. */
export const MOST_HOPS = 200;

const WORD = "anything";
/** A topic binding can match an unknown word only by wildcard, so only the number of words is left to vary. */
const STRAY_KEYS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0].map((words) => Array<string>(words).fill("unmatched").join("."));

export function strayMessages({ name }: RoutingNode): Message[] {
  return STRAY_KEYS.map((key) => ({ exchange: name, key }));
}

export function withWildcardsFilled(pattern: string): string {
  return topicWords(pattern)
    .map((word) => (word === "*" || word === "#" ? WORD : word))
    .join(".");
}

export interface SampleMessage {
  message: Message;
  /** The binding says nothing of the key, so publishers may never use this one. */
  isGuess: boolean;
  /** The binding whose wildcards the key fills in. */
  filled?: Binding;
}

/** Undefined for a binding that matches nothing. */
export function sampleFor(source: RoutingNode, binding: Binding): SampleMessage | undefined {
  const { source: exchange, routingKey } = binding;
  const type = source.routingType;
  if (type === "direct") return { message: { exchange, key: routingKey }, isGuess: false };
  if (type === "topic") {
    const key = withWildcardsFilled(routingKey);
    return {
      message: { exchange, key },
      isGuess: routingKey === "#",
      filled: key === routingKey ? undefined : binding,
    };
  }

  const message = { exchange, key: withWildcardsFilled(routingKey) || WORD };
  if (type !== "headers") return { message, isGuess: true };
  const { needs, conditions } = headerRule(binding);
  if (conditions.length === 0) return needs === "all" ? { message, isGuess: true } : undefined;
  const headers = Object.fromEntries(conditions.map(([name, value]) => [name, value ?? WORD]));
  return { message: { ...message, headers }, isGuess: true };
}

/** A count that lets a retry through the gate behind a chain's wait queue. With none it would never reach the primary. */
export function passingCount(index: VhostIndex, queue: RoutingNode): Table | undefined {
  const ends = queue.marker?.role === "delay" ? index.fallbackOf(queue)?.outgoing : undefined;
  const gate = ends?.map((binding) => index.destinationOf(binding)).find((end) => end?.marker?.role === "gate");
  const pass = gate?.outgoing[0];
  return pass && Object.fromEntries(headerRule(pass).conditions);
}

/** Reaches this queue and no other. */
export function straightTo({ name }: RoutingNode): Message {
  return { exchange: "", key: name };
}
