// A message's headers, found by their offsets. Decoding each name, or slicing each entry, would be most of a replay's work.

import type { Value } from "../../model/rabbitmq/definitions";
import { cached } from "../../model/util/collections";
import { plainValue, valueEnd } from "./field-table";

/** Only the names that the program or its user asks for, so it stays small. */
const encodedNames = new Map<string, Buffer>();
const encodedSets = new WeakMap<ReadonlySet<string>, Buffer[]>();
const encoded = (name: string) => encodedNames.get(name) ?? cached(encodedNames, name, () => Buffer.from(name));

export class HeaderTable {
  /** Where each entry starts. */
  private readonly entries: number[] = [];

  constructor(
    private readonly bytes: Buffer,
    readonly start: number,
    readonly end: number,
  ) {
    for (let at = start; at < end; at = valueEnd(bytes, at + 1 + bytes.readUInt8(at))) this.entries.push(at);
  }

  /** Of several with one name, the last. */
  get(name: string): Value | undefined {
    const wanted = encoded(name);
    for (let index = this.entries.length - 1; index >= 0; index--) {
      const entry = this.entries[index] ?? 0;
      if (this.isNamed(entry, wanted)) return plainValue(this.bytes, entry + 1 + wanted.length);
    }
    return undefined;
  }

  /** The stretches of other entries. Undefined if it has none of these. */
  without(names: ReadonlySet<string>): Buffer[] | undefined {
    if (!encodedSets.has(names)) encodedSets.set(names, [...names].map(encoded));
    const unwanted = encodedSets.get(names) ?? [];
    const kept: Buffer[] = [];
    let from = this.start;
    this.entries.forEach((entry, index) => {
      if (!unwanted.some((name) => this.isNamed(entry, name))) return;
      if (entry > from) kept.push(this.bytes.subarray(from, entry));
      from = this.entries[index + 1] ?? this.end;
    });
    if (from === this.start) return undefined;
    if (from < this.end) kept.push(this.bytes.subarray(from, this.end));
    return kept;
  }

  private isNamed(entry: number, name: Buffer): boolean {
    if (this.bytes[entry] !== name.length) return false;
    for (let at = name.length; at > 0; at--) if (this.bytes[entry + at] !== name[at - 1]) return false;
    return true;
  }
}
