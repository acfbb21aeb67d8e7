// The settings that only a stack's declaration gives: users' tags, topic permissions, and the vhost's own.

import { canonicalJson, type Value } from "../../rabbitmq/definitions";
import { isUserTag } from "../../rabbitmq/roles";
import type { SettingChange, VhostSide } from "./difference";

type Stated = [kind: "user" | "vhost", name: string, setting: string, value: Value];

function statedIn({ definitions: { vhost }, declared = [] }: VhostSide): Map<string, Stated> {
  const all = declared.flatMap(({ kind, object }): Stated[] => {
    if (kind === "setting") return [["vhost", vhost, object.name, object.value]];
    if (kind === "topics") return [["user", object.name, "topic-permissions", object.exchanges]];
    const tags = kind === "user" ? object.tags.filter((tag) => !isUserTag(tag, vhost)).sort() : [];
    return kind === "user" && tags.length > 0 ? [["user", object.name, "tags", tags]] : [];
  });
  return new Map(all.map((one) => [JSON.stringify(one.slice(0, 3)), one]));
}

export function compareDeclared(before: VhostSide, after: VhostSide): SettingChange[] {
  if (!before.declared || !after.declared) return [];
  const [was, is] = [statedIn(before), statedIn(after)];
  return [...new Map([...was, ...is])]
    .map(([key, [kind, name, setting]]) => ({
      kind,
      name,
      setting,
      before: was.get(key)?.[3] ?? null,
      after: is.get(key)?.[3] ?? null,
    }))
    .filter((change) => canonicalJson(change.before) !== canonicalJson(change.after));
}
