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

  /** Returns its row, unless there are too many. */
  add(id: string, make: () => Row): Row | undefined {
    if (this.rows.size >= MOST_GROUPS && !this.rows.has(id)) return void this.ungrouped++;
    const row = this.rows.get(id) ?? cached(this.rows, id, () => ({ count: 0, ...make() }));
    row.count++;
    return row;
  }

  grouped(): Grouped<Row> {
    return { groups: [...this.rows.values()].sort((a, b) => b.count - a.count), ungrouped: this.ungrouped };
  }
}
