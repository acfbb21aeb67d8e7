import type { Permissions, Rights } from "./definitions";

export const RIGHTS = ["configure", "write", "read"] as const;
/** The pattern that matches no queue or exchange. */
export const NOTHING = "^$";

/** A user has one set of patterns in a vhost, so it allows whatever any stack does. */
export function mergedPermissions(name: string, all: Rights[]): Permissions {
  const either = (right: keyof Rights) =>
    [...new Set(all.map((rights) => rights[right]))]
      .filter((pattern) => pattern !== NOTHING)
      .sort()
      .join("|") || NOTHING;
  return { name, configure: either("configure"), write: either("write"), read: either("read") };
}
