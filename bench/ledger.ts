// What was sent, and what was found afterwards, counted as Jepsen counts a queue.

import { randomBytes } from "node:crypto";

export interface Counts {
  confirmed: number;
  /** Confirmed, and found nowhere. */
  lost: number;
  /** Found, and never sent. */
  unexpected: number;
  /** Copies beyond the first. */
  duplicated: number;
  /** Found although no confirm arrived, which is allowed. */
  recovered: number;
  /** How many messages each queue gave up, copies included. */
  found: Record<string, number>;
}

export class Ledger {
  /** Keeps what an earlier run left behind from passing for this one's messages. */
  private readonly run = randomBytes(4).toString("hex");
  private readonly copies = new Map<string, number>();
  private readonly confirms = new Set<string>();
  private readonly labels = new Map<string, string>();
  private readonly found: Record<string, number> = {};
  private unexpected = 0;

  get confirmed(): number {
    return this.confirms.size;
  }

  /** The body for the next message. None is sent twice, so a second copy is never the publisher's doing. */
  issue(label = ""): string {
    const body = `${this.run}-${this.copies.size + 1}`;
    this.copies.set(body, 0);
    this.labels.set(body, label);
    return body;
  }

  confirm(body: string): void {
    this.confirms.add(body);
  }

  find(body: string, queue: string): void {
    this.found[queue] = (this.found[queue] ?? 0) + 1;
    const copies = this.copies.get(body);
    if (copies === undefined) this.unexpected++;
    else this.copies.set(body, copies + 1);
  }

  /** How many messages were lost, by the label that they were issued with. */
  losses(): Map<string, number> {
    const losses = new Map<string, number>();
    for (const [body, label] of this.labels) {
      if (this.confirms.has(body) && this.copies.get(body) === 0) losses.set(label, (losses.get(label) ?? 0) + 1);
    }
    return losses;
  }

  counts(): Counts {
    const counts = { confirmed: this.confirmed, lost: 0, unexpected: this.unexpected, duplicated: 0, recovered: 0 };
    for (const [body, copies] of this.copies) {
      if (copies > 1) counts.duplicated += copies - 1;
      if (copies === 0 && this.confirms.has(body)) counts.lost++;
      if (copies > 0 && !this.confirms.has(body)) counts.recovered++;
    }
    return { ...counts, found: { ...this.found } };
  }
}
