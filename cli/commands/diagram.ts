import { type Command, Option } from "commander";
import { reviewSource } from "../../model/check";
import { diagram, type DiagramOptions, FORMATS } from "../../model/diagram";
import { readSource, type SourceOptions, withSource } from "../source";

interface DiagramFlags extends SourceOptions, Omit<DiagramOptions, "findings"> {
  findings: boolean;
}

export function define(command: Command): void {
  withSource(command)
    .description("Draw a topology, with its failure paths and findings.")
    .addOption(new Option("--format <format>", "what to print").choices(FORMATS).default("mermaid"))
    .option("--focus <name>", "draw only what leads to and from this queue or exchange")
    .option("--expand", "draw the retry plumbing in full")
    .option("--no-findings", "do not mark errors and warnings")
    .option("--vhost <name>", "draw only this vhost")
    .action(run);
}

async function run(source: string | undefined, options: DiagramFlags): Promise<void> {
  const vhosts = await readSource(source, options);
  const findings = options.findings ? vhosts.flatMap((vhost) => reviewSource(vhost).findings) : [];
  const all = vhosts.map(({ definitions }) => definitions);
  console.log(await diagram(all, { ...options, findings }));
}
