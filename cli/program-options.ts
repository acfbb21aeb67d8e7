// The options for a command that may read a program.

import { type Command, InvalidArgumentError } from "commander";
import { PROGRAM_TIMEOUT } from "../client/run-program";
import { durationOption } from "./option-values";

function addGiven(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Write a name, = and a value, such as shop.vhost=shop.");
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

export function withProgramOptions(command: Command): Command {
  return command
    .option(
      "--given <name=value>",
      "what the stack's program needs and only Pulumi knows; repeat it for several",
      addGiven,
    )
    .option("--provider <name>", "the provider to read, where the program has several brokers")
    .addOption(durationOption("--program-timeout", "how long the program may run", PROGRAM_TIMEOUT));
}
