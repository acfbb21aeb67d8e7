// Commands for a person to copy, in which a name stays one word of text.

import { printable } from "./text";

export function shellWord(text: string): string {
  return /^[\w./:@%+,-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export function migrateCommand(queue: string): string {
  const words = queue.startsWith("-")
    ? `--stack <stack> -- ${shellWord(queue)}`
    : `${shellWord(queue)} --stack <stack>`;
  return `rabbitmq-topology migrate ${printable(words)}`;
}
