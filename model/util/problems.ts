import { quote } from "./text";

export type Path = readonly (string | number)[];

export interface Problem {
  path: Path;
  /** The cause, then the way out. */
  message: string;
}

export function formatPath(path: Path): string {
  return path
    .map((step, index) => {
      if (typeof step === "number" || !/^[\w-]+$/.test(step)) return `[${quote(step)}]`;
      return index === 0 ? step : `.${step}`;
    })
    .join("");
}

/** Everything that is wrong with a declaration, one problem to a line. */
export class DeclarationError extends Error {
  constructor(readonly problems: Problem[]) {
    super(
      problems.map(({ path, message }) => (path.length > 0 ? `${formatPath(path)}: ${message}` : message)).join("\n"),
    );
    this.name = "DeclarationError";
  }
}
