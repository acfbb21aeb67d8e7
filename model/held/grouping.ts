// What `peek --group-by` tells messages apart by, beyond their origin and cause.

import { type BodyFault, jsonOf } from "./body";
import { formatTime, timeOf } from "./facts";
import type { HeldMessage, PlainProperty } from "./held-message";
import { headerText } from "./selection";

/** Groups are kept in memory, and a value can be as long as its message. */
const LONGEST_VALUE = 200;

export type Grouping =
  | { by: "time"; seconds: number }
  | { by: "header"; name: string }
  | { by: "property"; name: PlainProperty }
  | { by: "field"; path: string[] };

/** Null where the message has none. */
export type GroupValue = string | null | { fault: BodyFault };

function wholeValue(message: HeldMessage, grouping: Grouping): GroupValue | undefined {
  switch (grouping.by) {
    case "time": {
      const time = timeOf(message);
      return time === undefined ? null : formatTime(time - (time % grouping.seconds));
    }
    case "header":
      return headerText(message.header(grouping.name));
    case "property":
      return message.property(grouping.name)?.toString();
    case "field": {
      const json = jsonOf(message);
      return typeof json === "string" ? { fault: json } : json.field(grouping.path);
    }
  }
}

export function groupValue(message: HeldMessage, grouping: Grouping): GroupValue {
  const value = wholeValue(message, grouping) ?? null;
  return typeof value === "string" && value.length > LONGEST_VALUE ? detached(value.slice(0, LONGEST_VALUE)) : value;
}

/** A slice would keep the whole text in memory. */
const detached = (start: string) => Buffer.from(`${start}…`).toString();
