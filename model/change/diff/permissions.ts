// What each user may do that it could not, and the reverse, by the names of queues and exchanges.

import type { Permissions } from "../../rabbitmq/definitions";
import { compilePattern, exactName } from "../../rabbitmq/routing/pattern";
import { Budget } from "./budget";
import type { PermissionChange } from "./difference";

const RIGHTS = ["configure", "write", "read"] as const;

/** Past this many tests of a name against a pattern, a change has its patterns and no names. */
const MOST_TESTS = 1_000_000;

/** The names that a pattern lists, as ours do. Undefined for any other pattern. */
function listedIn(pattern: string | null): string[] | undefined {
  // The broker reads an empty pattern as "^$".
  if (pattern === null || pattern === "" || pattern === "^$") return [];
  const names = /^\^\(\?:(.*)\)\$$/s
    .exec(pattern)?.[1]
    ?.split("|")
    .map((name) => exactName(`^${name}$`));
  return names?.every((name) => name !== undefined) ? names : undefined;
}

/** `objects` gives the names of the queues and exchanges on either side. */
export function comparePermissions(
  before: Permissions[],
  after: Permissions[],
  objects: () => string[],
): PermissionChange[] {
  const byUser = (list: Permissions[]) => new Map(list.map((permissions) => [permissions.name, permissions]));
  const [earlier, later] = [byUser(before), byUser(after)];
  const budget = new Budget(MOST_TESTS, 0);
  let names: string[] | undefined;

  function matchedBy(pattern: string | null): string[] | undefined {
    const match = (spend: (steps: number) => void) => {
      spend((names ??= objects()).length);
      const test = compilePattern(pattern ?? "");
      const results = names.map((name) => test(name));
      return results.includes(undefined) ? undefined : names.filter((_, index) => results[index]);
    };
    return listedIn(pattern) ?? budget.attempt(match);
  }

  return [...new Set([...earlier.keys(), ...later.keys()])].sort().flatMap((user) =>
    RIGHTS.flatMap((right) => {
      const [from, to] = [earlier.get(user)?.[right] ?? null, later.get(user)?.[right] ?? null];
      if (from === to || (listedIn(from)?.length === 0 && listedIn(to)?.length === 0)) return [];
      const [had, has] = [matchedBy(from), matchedBy(to)];
      const only = (own?: string[], other?: string[]) => {
        const shared = new Set(other);
        return own && other ? own.filter((name) => !shared.has(name)).sort() : [];
      };
      return { user, right, before: from, after: to, granted: only(has, had), revoked: only(had, has) };
    }),
  );
}
