// A message's headers, found by their offsets. Decoding each name, or slicing each entry, would be most of a replay's work.

import type { Value } from "../../model/rabbitmq/definitions";
import { cached, groupBy } from "../../model/util/collections";
import { plainValue, valueEnd } from "./field-table";

/** Only the names that the program or its user asks for, so it stays small. */
const encodedNames = new Map<string, Buffer>();
const encodedSets = new WeakMap<ReadonlySet<string>, Map<number, Buffer[]>>();
const encoded = (name: string) => encodedNames.get(name) ?? cached(encodedNames, name, () => Buffer.from(name));

const byLength = (names: ReadonlySet<string>) => groupBy([...names].map(encoded), ({ length }) => length);
const NONE: Buffer[] = [];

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

  /** Where each stretch of other entries starts and ends, in turn. */
  without(names: ReadonlySet<string>): number[] {
    const unwanted = encodedSets.get(names) ?? cached(encodedSets, names, () => byLength(names));
    const edges: number[] = [];
    for (const entry of this.entries) {
      let isKept = true;
      for (const name of unwanted.get(this.bytes[entry] ?? 0) ?? NONE) isKept &&= !this.isNamed(entry, name);
      if (isKept === (edges.length % 2 === 0)) edges.push(entry);
    }
    if (edges.length % 2 === 1) edges.push(this.end);
    return edges;
  }

  private isNamed(entry: number, name: Buffer): boolean {
    if (this.bytes[entry] !== name.length) return false;
    for (let at = name.length; at > 0; at--) if (this.bytes[entry + at] !== name[at - 1]) return false;
    return true;
  }
}
