/** Examples to follow a command's options. Each key says what the command line beside it does. */
export function examples(lines: Record<string, string>): string {
  const entries = Object.entries(lines).map(([purpose, line]) => `  # ${purpose}\n  rabbitmq-topology ${line}`);
  return `\nExamples:\n${entries.join("\n\n")}`;
}
