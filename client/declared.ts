// Finds what a stack declares, and how it reaches its broker: in its file, its program, or its exported state.

import { dirname } from "node:path";
import type { StackName } from "../model/rabbitmq/records";
import { shellWord } from "../model/util/shell";
import { printable, quote } from "../model/util/text";
import { readStackDocument } from "./files";
import { type Declared, fromProgram, type Reading, type StackOptions } from "./program-reading";
import { mayConstruct, ProgramError, runProgram } from "./run-program";
import { isStackExport, readStackExport } from "./stack-export";
import { accessInStack, declaresInConfig, findStackFile, onlyStackFile, planConfig, stackConfigOf } from "./stack-file";

export type { Declared, StackOptions };

export interface OpenedStack extends Reading {
  name: StackName;
}

/** Runs the program, if the stack has one that may construct components. With no `stack`, the folder must have only one. */
export async function openStack(stack: string | undefined, options: StackOptions, folder = "."): Promise<OpenedStack> {
  const { file, project: lookedIn } = stack === undefined ? onlyStackFile(folder) : findStackFile(stack, folder);
  const content = readStackDocument(file);
  if (isStackExport(content)) return openExport(file, content, options);

  const [first, ...rest] = stack?.split("/") ?? [];
  const found = stackConfigOf(file, content, lookedIn);
  const config = { ...found, organization: rest.length > 0 && rest.at(-1) === found.name ? first : undefined };
  const { project, organization } = config;
  const name = { organization, project: project?.name, name: config.name };
  if (project?.runtime.name === "nodejs" && mayConstruct(project))
    return { name, ...(await fromProgram(runProgram(config, project, options), config, options)) };

  function declared(): Declared {
    if (declaresInConfig(config)) return { plan: planConfig(config), plain: [], doubts: [] };
    const { name: language = "nodejs" } = project?.runtime ?? {};
    throw new ProgramError(
      language === "nodejs"
        ? `${quote(file)} has no rabbitmq-topology:topologies, and no program that constructs components was found.`
        : `Only a Node program can be read, and this one's runtime is ${quote(language)}. For what was last deployed, run ` +
            `pulumi stack export --stack ${printable(shellWord(config.name ?? ""))} > state.json, and give --stack state.json.`,
    );
  }
  return { name, declared, access: () => accessInStack(config) };
}

export async function openExport(file: string, content: unknown, options: StackOptions): Promise<OpenedStack> {
  const { project, stack, ...reply } = readStackExport(file, content);
  const folders = { program: dirname(file), root: dirname(file) };
  return {
    name: { project, name: stack },
    ...(await fromProgram(Promise.resolve(reply), { config: {}, folders }, options)),
  };
}
