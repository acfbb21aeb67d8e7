// A copy of a message with another body, or other headers. All else keeps its bytes.

import { encodedLike } from "../../model/held/body";
import { BOOKKEEPING } from "../../model/held/destinations";
import { quote } from "../../model/util/text";
import {
  joinTable,
  NUMBER_TYPE_BY_TAG,
  type NumberTypeName,
  numberValue,
  type TableField,
  tagged,
  tagOf,
} from "./field-table";
import { AmqpMessage } from "./message";

export interface MessageEdit {
  /** As its consumer reads it. It is compressed if the original was. */
  body?: Buffer;
  setHeaders?: [name: string, value: string][];
  removeHeaders?: string[];
}

/** Undefined if the type cannot hold it exactly. */
function asNumber(type: NumberTypeName, text: string): Buffer | undefined {
  const isFraction = type === "float" || type === "double";
  if (!(isFraction ? /^-?\d+(\.\d+)?$/ : /^-?\d+$/).test(text)) return undefined;
  try {
    return numberValue(type, text);
  } catch {
    return undefined;
  }
}

/** Undefined if its digits do not fit in 32 bits. It has no sign. */
function asDecimal(text: string): Buffer | undefined {
  const [, whole, fraction = ""] = /^(\d+)(?:\.(\d{1,255}))?$/.exec(text) ?? [];
  const digits = whole === undefined ? undefined : asNumber("uint32", whole + fraction);
  return digits && tagged("D", Buffer.concat([Buffer.of(fraction.length), digits.subarray(1)]));
}

/** By a type's tag: its name, and how text becomes one. */
function typed(tag: string): [name: string, convert: (text: string) => Buffer | undefined] | undefined {
  if (tag === "D") return ["decimal", asDecimal];
  if (tag === "t")
    return [
      "boolean",
      (text) => (/^(true|false)$/.test(text) ? tagged("t", Buffer.of(Number(text === "true"))) : undefined),
    ];
  // The broker reads L as l.
  const type = NUMBER_TYPE_BY_TAG.get(tag === "L" ? "l" : tag);
  return type && [type, (text) => asNumber(type, text) ?? asNumber("int64", text)];
}

/** A number or a boolean stays one, since a typed consumer would refuse text. Some clients pick the narrowest integer that fits. */
function valueLike(old: TableField | undefined, name: string, text: string): Buffer {
  const tag = old === undefined ? "S" : tagOf(old.value);
  const [type, convert] = typed(tag) ?? [];
  if (convert === undefined) return tagged(tag === "x" ? tag : "S", Buffer.from(text));
  const value = convert(text);
  if (value !== undefined) return value;
  throw new Error(
    `Header ${quote(name)} is of type ${type}, which ${quote(text)} is not. To make it text, also give --remove-header.`,
  );
}

export function edited(message: AmqpMessage, { body, setHeaders = [], removeHeaders = [] }: MessageEdit): AmqpMessage {
  let fields = message.headerFields;
  const named = (name: string) => (field: TableField) => field.name.toString() === name;
  for (const name of removeHeaders) {
    if (!fields.some(named(name))) throw new Error(`The message has no header ${quote(name)} to remove.`);
    fields = fields.filter((field) => !named(name)(field));
  }
  for (const [name, text] of setHeaders) {
    if (BOOKKEEPING.includes(name)) throw new Error(`Header ${quote(name)} cannot be set, since sending takes it off.`);
    const value = valueLike(fields.find(named(name)), name, text);
    fields = [...fields.filter((field) => !named(name)(field)), { name: Buffer.from(name), value }];
  }
  const properties = { ...message.properties, headers: joinTable(fields) };
  return new AmqpMessage(
    message.exchange,
    message.keyBytes,
    properties,
    body ? encodedLike(message, body) : message.body,
  );
}
