// Lines and tables for a terminal. Names and messages are other people's text, so all of it is escaped here.

import type { Grouped } from "../model/held/tally";
import { printable } from "../model/util/text";

export function say(line = ""): void {
  console.log(printable(line));
}

export function warn(line: string): void {
  console.error(printable(line));
}

export function figure(count: number | null): string {
  return count === null ? "?" : count.toLocaleString("en-US");
}

/** Text is aligned left and counts right. An empty table prints nothing. */
export function sayTable(heading: string[], rows: (string | number | null)[][]): void {
  const [first] = rows;
  if (first === undefined) return;
  const cells = [heading, ...rows].map((row) =>
    row.map((cell) => (typeof cell === "string" ? printable(cell) : figure(cell))),
  );
  const widths = heading.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const pad = (cell: string, column: number) =>
    typeof first[column] === "string" ? cell.padEnd(widths[column] ?? 0) : cell.padStart(widths[column] ?? 0);
  for (const row of cells) say(row.map(pad).join("  ").trimEnd());
  say();
}

const MOST_LINES = 20;

/** The largest groups, as "412 × text", and one line for the rest. */
export function sayGroups<Row>({ groups, ungrouped }: Grouped<Row>, text: (row: Row) => string): void {
  const rest = groups.slice(MOST_LINES).reduce((total, { count }) => total + count, ungrouped);
  for (const row of groups.slice(0, MOST_LINES)) say(`  ${figure(row.count)} × ${text(row)}`);
  if (rest > 0) say(`  ${figure(rest)} in smaller groups`);
}
