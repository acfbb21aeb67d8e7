// A message as the broker sent it. Properties stay bytes, and are read only when asked for.

import { createHash } from "node:crypto";
import type { Table, Value } from "../../model/rabbitmq/definitions";
import {
  COUNTS_OF_LOOKS,
  type HeldMessage,
  type PlainProperty,
  PROPERTY_KINDS,
  type PropertyName,
} from "../../model/held/held-message";
import { joinTable, longString, plainTable, shortString, splitTable, type TableField } from "./field-table";
import { HeaderTable } from "./header-table";

/** Each property's bytes, without the length that comes before them. */
export type MessageProperties = Partial<Record<PropertyName, Buffer>>;

const LAYOUT = Object.entries(PROPERTY_KINDS).map(([name, kind], index) => ({
  name: name as PropertyName,
  kind,
  flag: 0x8000 >> index,
}));
const LENGTH_BYTES = { text: 1, table: 4, octet: 0, time: 0 };

const FLAGS = Object.fromEntries(LAYOUT.map(({ name, flag }) => [name, flag])) as Record<PropertyName, number>;

function splitProperties(bytes: Buffer): MessageProperties {
  const flags = bytes.readUInt16BE();
  const properties: MessageProperties = {};
  let at = 2;
  for (const { name, kind, flag } of LAYOUT) {
    if ((flags & flag) === 0) continue;
    const start = at + LENGTH_BYTES[kind];
    at = start + (kind === "octet" ? 1 : kind === "time" ? 8 : bytes.readUIntBE(at, LENGTH_BYTES[kind]));
    properties[name] = bytes.subarray(start, at);
  }
  return properties;
}

export function joinProperties(properties: MessageProperties): Buffer {
  const parts: Buffer[] = [];
  let flags = 0;
  for (const { name, kind, flag } of LAYOUT) {
    const bytes = properties[name];
    if (bytes === undefined) continue;
    flags |= flag;
    parts.push(kind === "text" ? shortString(bytes) : kind === "table" ? longString(bytes) : bytes);
  }
  return Buffer.concat([Buffer.of(flags >> 8, flags & 0xff), ...parts]);
}

/** Returns where the copy ends. For a few bytes, a loop costs less than `copy`, which makes a view. */
function copyInto(target: Buffer, at: number, source: Buffer, start: number, end: number): number {
  for (let from = start; from < end; from++) target[at++] = source[from] as number;
  return at;
}

export class AmqpMessage implements HeldMessage {
  /** The properties as they go on the wire. */
  private readonly wire: Buffer;
  private split?: MessageProperties;
  private table?: HeaderTable;
  private digest?: string;

  constructor(
    readonly exchange: string,
    /** A routing key need not be UTF-8. */
    readonly keyBytes: Buffer,
    properties: MessageProperties | Buffer,
    readonly body: Buffer,
    readonly key = keyBytes.toString(),
  ) {
    this.wire = properties instanceof Uint8Array ? properties : joinProperties(properties);
  }

  get properties(): MessageProperties {
    return (this.split ??= splitProperties(this.wire));
  }

  get userId(): string | undefined {
    return this.has(FLAGS.userId) ? this.properties.userId?.toString() : undefined;
  }

  get headerFields(): TableField[] {
    return splitTable(this.properties.headers ?? Buffer.alloc(0));
  }

  get headers(): Table {
    return plainTable(this.wire, this.headerTable.start, this.headerTable.end);
  }

  header(name: string): Value | undefined {
    return this.headerTable.get(name);
  }

  property(name: PlainProperty): string | number | undefined {
    if (!this.has(FLAGS[name])) return undefined;
    const [bytes, kind] = [this.properties[name] as Buffer, PROPERTY_KINDS[name]];
    return kind === "text" ? bytes.toString() : kind === "octet" ? bytes[0] : Number(bytes.readBigUInt64BE());
  }

  /** The broker sorts the headers when it adds its count of looks. */
  fingerprint(): string {
    if (this.digest !== undefined) return this.digest;
    const headers = this.headerFields
      .filter(({ name }) => !COUNTS_OF_LOOKS.includes(name.toString()))
      .sort((a, b) => a.name.compare(b.name));
    const lasting = joinProperties({ ...this.properties, headers: joinTable(headers) });
    const parts = [Buffer.from(this.exchange), this.keyBytes, lasting, this.body];
    return (this.digest = parts
      .reduce((hash, part) => hash.update(`${part.length}:`).update(part), createHash("sha256"))
      .digest("hex"));
  }

  /**
   * The properties as they go on the wire, with every other header's bytes as they were. `added` are entries of a table.
   * By default the expiration is left out, as it is from a dead letter: it would start again, and could end the message.
   */
  propertiesWith(removed: ReadonlySet<string>, added?: Buffer, keepsExpiration = false): Buffer {
    if (!keepsExpiration && this.has(FLAGS.expiration)) {
      const lasting = { ...this.properties, expiration: undefined };
      return new AmqpMessage(this.exchange, this.keyBytes, lasting, this.body).propertiesWith(removed, added);
    }
    if (added === undefined && !this.has(FLAGS.headers)) return this.wire;
    const { wire, headerTable: table } = this;
    const edges = table.without(removed);
    let size = 0;
    for (let at = 0; at < edges.length; at += 2) size += (edges[at + 1] as number) - (edges[at] as number);
    if (added === undefined && size === table.end - table.start) return wire;

    size += added?.length ?? 0;
    const start = this.headersStart();
    // A table that held only bookkeeping goes with it.
    const rewritten = Buffer.allocUnsafe(start + (size > 0 ? 4 + size : 0) + wire.length - table.end);
    let next = copyInto(rewritten, 0, wire, 0, start);
    rewritten.writeUInt16BE(size > 0 ? wire.readUInt16BE() | FLAGS.headers : wire.readUInt16BE() & ~FLAGS.headers);
    if (size > 0) next = rewritten.writeUInt32BE(size, next);
    for (let at = 0; at < edges.length; at += 2)
      next = copyInto(rewritten, next, wire, edges[at] as number, edges[at + 1] as number);
    if (added !== undefined) rewritten.set(added, next);
    copyInto(rewritten, next + (added?.length ?? 0), wire, table.end, wire.length);
    return rewritten;
  }

  private has(flag: number): boolean {
    return (this.wire.readUInt16BE() & flag) !== 0;
  }

  private headersStart(): number {
    const second = this.has(FLAGS.contentType) ? 3 + this.wire.readUInt8(2) : 2;
    return this.has(FLAGS.contentEncoding) ? second + 1 + this.wire.readUInt8(second) : second;
  }

  private get headerTable(): HeaderTable {
    if (this.table !== undefined) return this.table;
    const at = this.headersStart();
    const [start, size] = this.has(FLAGS.headers) ? [at + 4, this.wire.readUInt32BE(at)] : [at, 0];
    return (this.table = new HeaderTable(this.wire, start, start + size));
  }
}
