// A record that is too large for one binding is stored as several, its parts. It counts only while all of them are there.
// The format is permanent.

import { createHash } from "node:crypto";
import { z } from "zod";
import { groupBy } from "../util/collections";
import { type Binding, canonicalJson, type Table } from "./definitions";
import { fitsRequest } from "./refusals";

const PART_KEY = "part";
/** Of base64, which no JSON encoder makes longer. */
const PART_LENGTH = 4800;

const partSchema = z.object({ record: z.string(), number: z.number(), of: z.number(), text: z.string() });

export const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

/** None for a record that fits in one binding. */
export function partsOfRecord(whole: Binding): Binding[] {
  if (fitsRequest(whole)) return [];
  const json = canonicalJson([whole.routingKey, whole.arguments]);
  const [record, text] = [digestOf(json), Buffer.from(json).toString("base64")];
  const of = Math.ceil(text.length / PART_LENGTH);
  return Array.from({ length: of }, (_, at) => ({
    ...whole,
    routingKey: PART_KEY,
    arguments: { record, number: at + 1, of, text: text.slice(at * PART_LENGTH, (at + 1) * PART_LENGTH) },
  }));
}

/** Each record as one binding, and the parts that a killed run left of others. */
export function joinParts(bindings: Binding[]): { whole: Binding[]; loose: Binding[] } {
  const whole = bindings.filter(({ routingKey }) => routingKey !== PART_KEY);
  const loose: Binding[] = [];
  const parts = bindings.flatMap((binding) => {
    const part = binding.routingKey === PART_KEY ? partSchema.safeParse(binding.arguments).data : undefined;
    return part ? { binding, ...part } : [];
  });
  for (const group of groupBy(parts, ({ binding, record }) => `${binding.source} ${record}`).values()) {
    const texts = group.sort((a, b) => a.number - b.number).map(({ text }) => text);
    const json = Buffer.from(texts.join(""), "base64").toString();
    const [first] = group;
    if (first?.record === digestOf(json)) {
      const [routingKey, table] = JSON.parse(json) as [string, Table];
      whole.push({ ...first.binding, routingKey, arguments: table });
    } else loose.push(...group.map(({ binding }) => binding));
  }
  return { whole, loose };
}
