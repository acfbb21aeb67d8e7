import type { Command } from "commander";
import { stackFileFor } from "../../model/adopt/stack-file";
import { readSource, type SourceOptions } from "../source";

export function define(command: Command): void {
  command
    .description("Print a stack file that adds the safety net to a broker in use, and changes nothing else.")
    .argument("<source>", "a management URL or a definitions export")
    .option("--vhost <name>", "import only this vhost")
    .action(async (source: string, options: SourceOptions) => {
      const vhosts = await readSource(source, options);
      process.stdout.write(stackFileFor(vhosts.map(({ definitions }) => definitions)));
    });
}
