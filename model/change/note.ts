// What a component tells the next run.

import { guardedGroup, guardKey, objectKey } from "./logical-names";
import type { Note } from "./state";
import type { Part } from "./succession";
import type { Transition } from "./transition";

export function noteFor(
  { situation, succession, owners, plain }: Transition,
  part: Part,
  releasedKeys: string[],
): Note {
  const guarded = guardedGroup(part.plan);
  const kept: Note["kept"] = {};
  for (const planned of part.plan.objects) {
    const { kind, object, removal, group } = planned;
    kept[guardKey(guarded(group))] = guarded(group).protect;
    const isKept = kind === "permissions" ? owners.isShared(object.name) : removal === "refuse" && group.protect;
    kept[objectKey(planned)] = isKept || plain.has(planned.identity);
  }
  // Those of the last run are still in the state if this one is killed before Pulumi's deletions.
  const earlier = succession.own.get(part)?.note?.released ?? [];
  const stillStored = earlier.filter((key) => succession.own.get(part)?.children.has(key));
  return {
    provider: situation.provider,
    batch: part.batch,
    kept,
    released: [...stillStored, ...releasedKeys].sort(),
  };
}
