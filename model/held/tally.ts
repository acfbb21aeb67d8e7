import { cached } from "../util/collections";

const MOST_GROUPS = 10_000;

export interface Grouped<Row> {
  /** Largest first. */
  groups: (Row & { count: number })[];
  /** What came after the limit of distinct rows. */
  ungrouped: number;
}

/** Counts alike things, in bounded memory. */
export class Tally<Row extends object> {
  private ungrouped = 0;
  private readonly rows = new Map<string, Row & { count: number }>();

  add(id: string, make: () => Row): void {
    if (this.rows.size >= MOST_GROUPS && !this.rows.has(id)) this.ungrouped++;
    else cached(this.rows, id, () => ({ count: 0, ...make() })).count++;
  }

  grouped(): Grouped<Row> {
    return { groups: [...this.rows.values()].sort((a, b) => b.count - a.count), ungrouped: this.ungrouped };
  }
}
