// A message as the broker sent it. Properties stay bytes, and are read only when asked for.

import { createHash } from "node:crypto";
import type { Table, Value } from "../../model/rabbitmq/definitions";
import type { HeldMessage } from "../../model/held/held-message";
import {
  type TableField,
  joinTable,
  longString,
  plainTable,
  plainValue,
  scanTable,
  shortString,
  splitTable,
} from "./field-table";

/** In their order on the wire. */
export const PROPERTY_KINDS = {
  contentType: "text",
  contentEncoding: "text",
  headers: "table",
  deliveryMode: "octet",
  priority: "octet",
  correlationId: "text",
  replyTo: "text",
  expiration: "text",
  messageId: "text",
  timestamp: "time",
  type: "text",
  userId: "text",
  appId: "text",
  clusterId: "text",
} as const;

export type PropertyName = keyof typeof PROPERTY_KINDS;
/** Each property's bytes, without the length that comes before them. */
export type MessageProperties = Partial<Record<PropertyName, Buffer>>;

const LAYOUT = Object.entries(PROPERTY_KINDS).map(([name, kind], index) => ({
  name: name as PropertyName,
  kind,
  flag: 0x8000 >> index,
}));
export const COUNTS_OF_LOOKS = ["x-delivery-count", "x-acquired-count"];
const NO_HEADERS = Buffer.alloc(0);
const LENGTH_BYTES = { text: 1, table: 4, octet: 0, time: 0 };

export function splitProperties(bytes: Buffer): MessageProperties {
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

export class AmqpMessage implements HeldMessage {
  readonly key: string;
  private readonly table: Buffer;

  constructor(
    readonly exchange: string,
    /** A routing key need not be UTF-8. */
    readonly keyBytes: Buffer,
    readonly properties: MessageProperties,
    readonly body: Buffer,
    /** The properties as they came. */
    private readonly wire?: Buffer,
  ) {
    this.key = keyBytes.toString();
    this.table = properties.headers ?? NO_HEADERS;
  }

  get userId(): string | undefined {
    return this.properties.userId?.toString();
  }

  get headers(): Table {
    return plainTable(splitTable(this.table));
  }

  header(name: string): Value | undefined {
    const { table } = this;
    const length = Buffer.byteLength(name);
    let found: Value | undefined;
    scanTable(table, (entry, value, end) => {
      if (table[entry] !== length || table.toString("utf8", entry + 1, value) !== name) return;
      found = plainValue(table.subarray(value, end));
    });
    return found;
  }

  /** The same at every look, and for two messages only if nothing tells them apart. */
  fingerprint(): string {
    const headers = splitTable(this.table).filter(({ name }) => !COUNTS_OF_LOOKS.includes(name.toString()));
    const lasting = joinProperties({ ...this.properties, headers: joinTable(headers) });
    const parts = [Buffer.from(this.exchange), this.keyBytes, lasting, this.body];
    return parts
      .reduce((hash, part) => hash.update(`${part.length}:`).update(part), createHash("sha256"))
      .digest("base64");
  }

  /**
   * The properties as they go on the wire, with every other header's bytes as they were.
   * By default the expiration is left out, as it is from a dead letter: it would start again, and could end the message.
   */
  propertiesWith(removed: ReadonlySet<string>, added: TableField[], { keepsExpiration = false } = {}): Buffer {
    const { table } = this;
    const kept: Buffer[] = [];
    let isSame = added.length === 0 && (keepsExpiration || this.properties.expiration === undefined);
    scanTable(table, (entry, value, end) => {
      if (removed.has(table.toString("utf8", entry + 1, value))) isSame = false;
      else kept.push(table.subarray(entry, end));
    });
    if (isSame && this.wire !== undefined) return this.wire;
    if (added.length > 0) kept.push(joinTable(added));
    // A table that was empty or absent stays so. One that held only bookkeeping goes with it.
    const emptied = table.length === 0 ? this.properties.headers : undefined;
    return joinProperties({
      ...this.properties,
      expiration: keepsExpiration ? this.properties.expiration : undefined,
      headers: kept.length > 0 ? Buffer.concat(kept) : emptied,
    });
  }
}
