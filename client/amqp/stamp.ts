// The headers that one run of `replay` adds to what it sends.

import { REPLAY_HEADERS, replaysOf } from "../../model/held/held-message";
import type { Origins } from "../../model/held/origins";
import { joinTable, numberValue, tagged } from "./field-table";
import type { AmqpMessage } from "./message";

const field = (name: string, value: Buffer) => ({ name: Buffer.from(name), value });
const text = (value: string) => tagged("S", Buffer.from(value));

export class Stamp {
  private readonly run = Date.now();
  /** The next message usually needs the same. */
  private last?: { origin: string; count: number; blindKey?: string; entries: Buffer };

  constructor(private readonly origins: Origins) {}

  isOn(message: AmqpMessage): boolean {
    return message.header(REPLAY_HEADERS.run) === this.run;
  }

  /** As entries of a table. */
  headersFor(message: AmqpMessage, blindKey?: string): Buffer {
    const [origin, count] = [this.origins.publishedTo(message), replaysOf(message) + 1];
    const { last } = this;
    if (last?.origin === origin && last.count === count && last.blindKey === blindKey) return last.entries;
    const entries = joinTable([
      ...(blindKey === undefined ? [] : [field("BCC", tagged("A", text(blindKey)))]),
      field(REPLAY_HEADERS.origin, text(origin)),
      field(REPLAY_HEADERS.run, numberValue("int64", this.run)),
      field(REPLAY_HEADERS.count, numberValue("int32", count)),
    ]);
    this.last = { origin, count, blindKey, entries };
    return entries;
  }
}
