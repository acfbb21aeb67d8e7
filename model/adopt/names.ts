// The names that an import chooses, and those that it cannot write.

import { DEFAULT_VHOST } from "../rabbitmq/definitions";
import { printable } from "../util/text";

/** Something that an import does not do for an object, and why. */
export interface LeftOut {
  name: string;
  reason: string;
}

export const isUsableKey = (name: string) => name !== "__proto__" && printable(name) === name;

/** `wanted`, or the same with the lowest number that makes it free. */
export function freeName(wanted: string, taken: Set<string>): string {
  let name = wanted;
  for (let number = 2; taken.has(name); number++) name = `${wanted}-${number}`;
  taken.add(name);
  return name;
}

export function topologyNameFor(vhost: string): string {
  return vhost === DEFAULT_VHOST
    ? "default"
    : vhost
        .replace(/[^\p{L}\p{N}-]+/gu, "-")
        .replace(/^-+(?=.)/, "")
        .slice(0, 50);
}
