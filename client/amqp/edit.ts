// A copy of a message with another body, or other headers. All else keeps its bytes.

import { encodedLike } from "../../model/held/body";
import { quote } from "../../model/util/text";
import { joinTable, NUMBER_TYPE_BY_TAG, numberValue, plainValue, type TableField, tagged, tagOf } from "./field-table";
import { AmqpMessage } from "./message";

export interface MessageEdit {
  /** As its consumer reads it. It is compressed if the original was. */
  body?: Buffer;
  setHeaders?: [name: string, value: string][];
  removeHeaders?: string[];
}

/** A header that is a number or a boolean stays one, since a typed consumer would refuse text. */
function valueLike(old: TableField | undefined, name: string, text: string): Buffer {
  const tag = old === undefined ? "S" : tagOf(old.value);
  const type = NUMBER_TYPE_BY_TAG.get(tag);
  const misfit = (kind: string) => new Error(`Header ${quote(name)} is ${kind}, which ${quote(text)} is not.`);
  if (tag === "t") {
    if (text !== "true" && text !== "false") throw misfit("true or false");
    return tagged(tag, Buffer.of(Number(text === "true")));
  }
  if (type === undefined) return tagged(tag === "x" ? tag : "S", Buffer.from(text));
  try {
    const value = numberValue(type, text);
    const isFraction = type === "float" || type === "double";
    if (
      isFraction
        ? text.trim() !== "" && Number.isFinite(Number(text))
        : plainValue(value) === text || JSON.stringify(plainValue(value)) === text
    )
      return value;
  } catch {
    // It is out of range, or no number.
  }
  throw misfit(`of type ${type}`);
}

export function edited(message: AmqpMessage, { body, setHeaders = [], removeHeaders = [] }: MessageEdit): AmqpMessage {
  let fields = message.headerFields;
  const named = (name: string) => (field: TableField) => field.name.toString() === name;
  for (const name of removeHeaders) {
    if (!fields.some(named(name))) throw new Error(`The message has no header ${quote(name)} to remove.`);
    fields = fields.filter((field) => !named(name)(field));
  }
  for (const [name, text] of setHeaders) {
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
