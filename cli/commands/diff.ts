import { type Command, Option } from "commander";
import { compareVhosts, describeDifference, type Difference, type VhostSide } from "../../model/change/diff";
import { quote } from "../../model/util/text";
import { readPairs } from "../diff-sources";
import { examples } from "../help";
import { printJson, PROBLEM_FOUND } from "../output";
import { withProgramOptions } from "../program-options";
import { say, warn } from "../report";
import type { SourceOptions } from "../source";

/** Whether a vhost's difference gives exit status 1. */
const FAILS = {
  drop: ({ changes }: Difference) => changes.some(({ after, certain }) => after.length === 0 && certain),
  change: (difference: Difference) => describeDifference(difference).length > 0,
  never: () => false,
};

interface DiffFlags extends SourceOptions {
  format: "text" | "markdown";
  failOn: keyof typeof FAILS;
  all?: boolean;
  json?: boolean;
}

const MOST_LINES = 50;

const EXAMPLES = examples({
  "Compare two checkouts of a project": "diff ../main . --stack production",
  "Compare two versions of a stack file": "diff main/Pulumi.production.yaml Pulumi.production.yaml",
  "See what deploying a stack file would change on a broker":
    "diff https://rabbitmq.example.com:15671 Pulumi.production.yaml",
});

export function define(command: Command): void {
  withProgramOptions(command)
    .description("Compare two topologies: which messages go elsewhere, and what else changes.")
    .argument(
      "<before>",
      "the old topology: a project's folder, a stack file, a definitions export or a management URL",
    )
    .argument("<after>", "the new topology, in any of those forms")
    .option("--vhost <name>", "compare only this vhost")
    .option(
      "--stack <name or file>",
      "the stack to read in a project's folder, by running its program; with a URL, take the user and TLS from it",
    )
    .addOption(new Option("--format <format>", "what to print").choices(["text", "markdown"]).default("text"))
    .addOption(
      new Option("--fail-on <what>", "what gives exit status 1; drop means that a message no longer reaches any queue")
        .choices(Object.keys(FAILS))
        .default("drop"),
    )
    .option("--all", "print every line and every name")
    .addOption(new Option("--json", "print JSON, with nothing left out").conflicts("format"))
    .addHelpText("after", EXAMPLES)
    .action(run);
}

async function run(before: string, after: string, options: DiffFlags): Promise<void> {
  const pairs = await readPairs([before, after], options);
  const differences = pairs.map((pair) => compareVhosts(...pair));
  if (differences.some(FAILS[options.failOn])) process.exitCode = PROBLEM_FOUND;
  if (pairs.some(hasUnmatchedPermissions)) {
    warn("Permissions are not compared: one source does not give them. A broker gives them only to an administrator.");
  }
  if (options.json) return printJson(asJson(differences));

  const isMarkdown = options.format === "markdown";
  const wording = { most: options.all ? Infinity : MOST_LINES, code: isMarkdown ? codeSpan : undefined };
  const sections = differences.flatMap((difference) => {
    const lines = describeDifference(difference, wording).map((line) => (isMarkdown ? `- ${line}` : line));
    if (lines.length === 0 || differences.length === 1) return lines.length === 0 ? [] : [lines];
    const vhost = quote(difference.vhost);
    return [
      isMarkdown
        ? [`In vhost ${codeSpan(vhost)}:`, "", ...lines]
        : [`In vhost ${vhost}:`, ...lines.map((line) => `  ${line}`)],
    ];
  });
  // Nothing is printed where a script would look, as with diff(1).
  if (sections.length === 0) warn("No change in where messages go, or in retries, limits and permissions.");
  for (const line of sections.flatMap((lines, index) => (index === 0 ? lines : ["", ...lines]))) say(line);
}

function hasUnmatchedPermissions(pair: VhostSide[]): boolean {
  return (
    pair.some(({ permissions }) => permissions === undefined) && pair.some(({ permissions }) => permissions?.length)
  );
}

/** Markdown, HTML, mentions and links mean nothing inside one. */
function codeSpan(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  const [fence, padding] = ["`".repeat(longest + 1), longest > 0 ? " " : ""];
  return fence + padding + text + padding + fence;
}

function asJson(differences: Difference[]): object {
  const all = (pick: (difference: Difference) => object[]) =>
    differences.flatMap((difference) => pick(difference).map((item) => ({ vhost: difference.vhost, ...item })));
  const names = (kind: "queues" | "exchanges") => ({
    added: all((difference) => difference[kind].added.map((name) => ({ name }))),
    removed: all((difference) => difference[kind].removed.map((name) => ({ name }))),
  });
  return {
    changes: all(({ changes }) => changes),
    doubts: all(({ doubts }) => doubts),
    settings: all(({ settings }) => settings),
    permissions: all(({ permissions }) => permissions),
    queues: names("queues"),
    exchanges: names("exchanges"),
  };
}
