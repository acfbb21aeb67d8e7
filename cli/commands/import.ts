import type { Command } from "commander";
import { stackFileFor } from "../../model/adopt/stack-file";
import { readBroker, readSource, type SourceOptions, withSource } from "../source";

export function define(command: Command): void {
  withSource(command, "read this stack's broker")
    .description("Print a stack file that adds the safety net to a broker in use, and changes nothing else.")
    .option("--vhost <name>", "import only this vhost")
    .action(async (source: string | undefined, options: SourceOptions) => {
      const vhosts = await (source === undefined ? readBroker(options) : readSource(source, options));
      process.stdout.write(stackFileFor(vhosts.map(({ definitions }) => definitions)));
    });
}
