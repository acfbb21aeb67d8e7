import type { Command } from "commander";
import { BUILT_IN_EXCHANGES, DEFAULT_VHOST } from "../../model/rabbitmq/definitions";
import { exportDefinitions } from "../../model/rabbitmq/write-export";
import { describeObject } from "../../model/rabbitmq/routing/vhost";
import { quote } from "../../model/util/text";
import { printJson } from "../output";
import { readStackSource, type SourceOptions } from "../source";

export function define(command: Command): void {
  command
    .description("Print a stack's topologies in RabbitMQ's definitions format.")
    .argument("<stack file>", "a Pulumi.<stack>.yaml")
    .option("--vhost <name>", "print only this vhost")
    .action(run);
}

function run(file: string, options: SourceOptions): void {
  const vhosts = readStackSource(file, options).map(({ definitions }) => definitions);
  printJson(exportDefinitions(vhosts));
  for (const { vhost, references } of vhosts) {
    if (vhost !== DEFAULT_VHOST) {
      console.error(
        `If vhost ${quote(vhost)} exists, remove it from "vhosts", or the import resets its description, tags and default queue type.`,
      );
    }
    const needed = references.filter(({ kind, name }) => kind === "queue" || !BUILT_IN_EXCHANGES.has(name));
    if (needed.length === 0) continue;
    console.error(
      `Left out, and needed in vhost ${quote(vhost)} before the import: ${needed.map(describeObject).join(", ")}.`,
    );
  }
}
