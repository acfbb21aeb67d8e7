// What the commands need to know about a message, and how they choose among messages.

import { canonicalJson, type Table, type Value } from "../rabbitmq/definitions";

export interface HeldMessage {
  /** The exchange that it was last published or dead-lettered to. */
  readonly exchange: string;
  readonly key: string;
  readonly userId: string | undefined;
  readonly headers: Table;
  /** One header, without the cost of reading the others. */
  header(name: string): Value | undefined;
}

/** One entry of `x-death`. */
export interface DeathRecord {
  queue: string;
  reason: string;
  count: number;
  key?: string;
  exchange?: string;
}

/** Newest first. A publisher can write anything in this header, so whatever is malformed is passed over. */
export function deathsOf(message: HeldMessage): DeathRecord[] {
  const entries = message.header("x-death");
  return (Array.isArray(entries) ? entries : []).flatMap((entry) => {
    const { queue, reason, count, exchange, "routing-keys": keys } = (entry ?? {}) as Table;
    if (typeof queue !== "string" || typeof reason !== "string") return [];
    const key = Array.isArray(keys) && typeof keys[0] === "string" ? keys[0] : undefined;
    return [
      {
        queue,
        reason,
        count: typeof count === "number" ? count : 1,
        key,
        ...(typeof exchange === "string" && { exchange }),
      },
    ];
  });
}

export interface MessageFilter {
  exchange?: string;
  key?: string;
  /** Each name with its value as text, or with none to ask only that the header is there. */
  headers?: [name: string, value?: string][];
}

export function isEmptyFilter({ exchange, key, headers = [] }: MessageFilter): boolean {
  return exchange === undefined && key === undefined && headers.length === 0;
}

/** `origin` gives the exchange that `peek` shows for a message. */
export function matches(
  message: HeldMessage,
  filter: MessageFilter,
  origin: (message: HeldMessage) => string,
): boolean {
  if (filter.key !== undefined && message.key !== filter.key) return false;
  if (filter.exchange !== undefined && origin(message) !== filter.exchange) return false;
  return (filter.headers ?? []).every(([name, wanted]) => {
    const value = message.header(name);
    if (value === undefined) return false;
    return wanted === undefined || wanted === (typeof value === "string" ? value : canonicalJson(value));
  });
}
