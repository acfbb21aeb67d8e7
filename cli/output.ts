import { printable } from "../model/util/text";

export const PROBLEM_FOUND = 1;
export const COULD_NOT_RUN = 2;

/** JSON leaves C1 controls and bidirectional marks as they are; escaped, they parse the same. */
export function jsonText(value: unknown): string {
  return JSON.stringify(value, null, 2).split("\n").map(printable).join("\n");
}

export function printJson(value: unknown): void {
  console.log(jsonText(value));
}
