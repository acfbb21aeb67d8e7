import { once } from "node:events";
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

/** For text too large to hold. It ends early if the reader goes, as `head` does. */
export async function printPieces(pieces: Iterable<string>): Promise<void> {
  const { stdout } = process;
  for (const piece of pieces) {
    if (stdout.write(piece)) continue;
    if (stdout.destroyed || !(await once(stdout, "drain").catch(() => false))) return;
  }
}
