// Commands for a person to copy, in which a name stays one word of text.

import { DEFAULT_VHOST } from "../rabbitmq/definitions";

export function shellWord(text: string): string {
  return /^[\w./:@%+,-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export function commandLine(command: string, vhost: string, queue?: string): string {
  const words = ["rabbitmq-topology", command];
  if (vhost !== DEFAULT_VHOST) words.push("--vhost", vhost);
  if (queue?.startsWith("-")) words.push("--");
  if (queue !== undefined) words.push(queue);
  return words.map(shellWord).join(" ");
}

export function streamDeletion(vhost: string, stream: string): string {
  return ["rabbitmqctl", "delete_queue", "--vhost", vhost, ...(stream.startsWith("-") ? ["--"] : []), stream]
    .map(shellWord)
    .join(" ");
}
