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

/** A number or a boolean stays one, since a typed consumer would refuse text. Some clients pick the narrowest integer that fits. */
function valueLike(old: TableField | undefined, name: string, text: string): Buffer {
  const tag = old === undefined ? "S" : tagOf(old.value);
  const type = NUMBER_TYPE_BY_TAG.get(tag);
  if (type === undefined && tag !== "t") return tagged(tag === "x" ? tag : "S", Buffer.from(text));
  const truth = text === "true" || text === "false" ? tagged("t", Buffer.of(Number(text === "true"))) : undefined;
  const value = type === undefined ? truth : (asNumber(type, text) ?? asNumber("int64", text));
  if (value !== undefined) return value;
  throw new Error(
    `Header ${quote(name)} is of type ${type ?? "boolean"}, which ${quote(text)} is not. To make it text, also give --remove-header.`,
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
