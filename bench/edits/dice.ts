// Random choices that a seed repeats.

import { createHash } from "node:crypto";

export class Dice {
  private throws = 0;

  constructor(private readonly seed: string) {}

  /** From 0, and below 1. */
  fraction(): number {
    return createHash("sha256").update(`${this.seed} ${this.throws++}`).digest().readUInt32BE() / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.fraction() < probability;
  }

  /** Undefined only for an empty list. */
  pick<const Items extends readonly unknown[]>(items: Items): Items[number] | Items[0] | Missing<Items> {
    return items[Math.floor(this.fraction() * items.length)];
  }
}

type Missing<Items> = Items extends readonly [unknown, ...unknown[]] ? never : undefined;
