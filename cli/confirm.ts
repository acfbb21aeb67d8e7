import { createInterface } from "node:readline/promises";

/** Throws if nobody could answer. */
export function requireTerminal(): void {
  if (!process.stdin.isTTY)
    throw new Error("This deletes, and there is no terminal to ask on. Add --yes, or --dry-run.");
}

/** Anything but a yes is a no, the end of input included. */
export async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const ended = new Promise<string>((resolve) => terminal.on("close", () => resolve("")));
  const answer = await Promise.race([terminal.question(`${question} [y/N] `).catch(() => ""), ended]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
