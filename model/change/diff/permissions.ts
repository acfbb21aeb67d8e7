// What each user may do that it could not, and the reverse, by the names of queues and exchanges.

import type { Permissions } from "../../rabbitmq/definitions";
import { NOTHING, RIGHTS } from "../../rabbitmq/permissions";
import { compilePattern, exactName } from "../../rabbitmq/routing/pattern";
import { without } from "../../util/collections";
import { Budget, type Spend } from "../../util/budget";
import type { PermissionChange } from "./difference";

/** Past this many tests of a name against a pattern, a change has its patterns and no names. */
const MOST_TESTS = 1_000_000;

/** The names that a pattern lists, as most of ours do. Undefined for any other pattern. */
function listedIn(pattern: string): string[] | undefined {
  if (pattern === NOTHING) return [];
  const alternatives = /^\^\(\?:(.*)\)\$$/s.exec(pattern)?.[1]?.split("|");
  const names = alternatives?.map((name) => exactName(`^${name}$`));
  return names?.every((name) => name !== undefined) ? names : undefined;
}

/** The names that each of two patterns matches. Undefined where only the broker can tell. */
function namesMatching(patterns: string[], objects: () => string[], spend: Spend): string[][] | undefined {
  const lists = patterns.map(listedIn);
  if (lists.every((list) => list !== undefined)) return lists;
  spend(objects().length);
  const names = [...new Set([...objects(), ...lists.flatMap((list) => list ?? [])])];
  const matched = patterns.map((pattern, index) => {
    if (lists[index] !== undefined) return lists[index];
    const results = names.map(compilePattern(pattern));
    return results.includes(undefined) ? undefined : names.filter((_, position) => results[position]);
  });
  return matched.every((list) => list !== undefined) ? matched : undefined;
}

/** `listObjects` gives the names of the queues and exchanges on either side. */
export function comparePermissions(
  before: Permissions[],
  after: Permissions[],
  listObjects: () => string[],
): PermissionChange[] {
  const byUser = (list: Permissions[]) => new Map(list.map((permissions) => [permissions.name, permissions]));
  const [earlier, later] = [byUser(before), byUser(after)];
  const budget = new Budget(MOST_TESTS, 0);
  let names: string[] | undefined;
  const objects = () => (names ??= listObjects());

  return [...new Set([...earlier.keys(), ...later.keys()])].sort().flatMap((user) =>
    RIGHTS.flatMap((right) => {
      const [from, to] = [earlier.get(user)?.[right] ?? null, later.get(user)?.[right] ?? null];
      // The broker reads an empty pattern as one that matches nothing.
      const patterns = [from || NOTHING, to || NOTHING];
      if (patterns[0] === patterns[1]) return [];
      const [had = [], has = []] = budget.attempt((spend) => namesMatching(patterns, objects, spend)) ?? [];
      return {
        user,
        right,
        before: from,
        after: to,
        granted: without(has, had).sort(),
        revoked: without(had, has).sort(),
      };
    }),
  );
}
