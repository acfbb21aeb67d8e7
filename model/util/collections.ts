/** Adds to the list that a map holds under a key. */
export function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list === undefined) lists.set(key, [item]);
  else list.push(item);
}

export function groupBy<Key, Item>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}

interface Cache<Key, Item> {
  get(key: Key): Item | undefined;
  has(key: Key): boolean;
  set(key: Key, item: Item): unknown;
}

/** The value that a map holds under a key, made on first use. */
export function cached<Key, Item>(cache: Cache<Key, Item>, key: Key, make: () => Item): Item {
  const known = cache.get(key);
  if (known !== undefined || cache.has(key)) return known as Item;
  const made = make();
  cache.set(key, made);
  return made;
}

export function inBatches<Item>(items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

export function without<Item>(items: Iterable<Item>, others: Iterable<Item>): Item[] {
  const excluded = new Set(others);
  return [...items].filter((item) => !excluded.has(item));
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (value === null || typeof value !== "object") return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}
