// The commands that a report or an alert tells a person to run.

import { DEFAULT_VHOST } from "../rabbitmq/definitions";
import { shellWord } from "../util/shell";

export function commandLine(command: string, vhost: string, queue?: string): string {
  const words = ["rabbitmq-topology", ...command.split(" ")];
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
