// What the peek, replay and discard commands share: their options, and how they run and report.

import { type Command, InvalidArgumentError } from "commander";
import type { CauseGroup } from "../model/held/causes";
import type { MessageFilter } from "../model/held/held-message";
import type { Grouped } from "../model/held/tally";
import type { HeldQueueOptions, HeldQueueResult } from "../operations/held-queue";
import { OperationRefusal, type StopReason } from "../operations/operation";
import { type ConnectOptions, withAmqpOptions } from "./connect";
import { PROBLEM_FOUND } from "./output";
import { sayGroups, warn } from "./report";
import { ScanTerminal } from "./scan-terminal";
import { describeCause, describeRefusal, describeStop } from "./wording/held";

export interface HeldQueueFlags extends ConnectOptions {
  exchange?: string;
  key?: string;
  header?: MessageFilter["headers"];
  force?: boolean;
}

function onlyOnce(text: string, earlier: string | undefined): string {
  if (earlier === undefined) return text;
  throw new InvalidArgumentError("A message has only one, so run the command once for each.");
}

function addHeader(text: string, earlier: MessageFilter["headers"] = []): MessageFilter["headers"] {
  const at = text.indexOf("=");
  return [...earlier, at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)]];
}

export function withHeldQueueOptions(command: Command): Command {
  return withAmqpOptions(command.argument("<queue>"))
    .option("--exchange <name>", "only messages that were published to this exchange", onlyOnce)
    .option("--key <key>", "only messages with exactly this routing key", onlyOnce)
    .option("--header <name[=value]>", "only messages with this header; repeat it to ask for several", addHeader)
    .option("--force", "go on where looking costs a message an attempt");
}

export function filterOf({ exchange, key, header }: HeldQueueFlags): MessageFilter {
  return { exchange, key, headers: header };
}

/** Runs an operation with the shared options, and says why if it is refused or stops. */
export async function runOnQueue<Result extends HeldQueueResult>(
  flags: HeldQueueFlags,
  operation: (options: HeldQueueOptions, terminal: ScanTerminal) => Promise<Result>,
): Promise<Result> {
  const terminal = new ScanTerminal();
  const { signal, onProgress } = terminal;
  const options = { filter: filterOf(flags), allowCostlyRead: flags.force, amqp: flags.amqp, signal, onProgress };
  const result = await operation(options, terminal)
    .catch((error: unknown) => {
      throw error instanceof OperationRefusal ? new Error(describeRefusal(error.reason)) : error;
    })
    .finally(() => terminal.release());
  if (result.stopped !== undefined && result.stopped.code !== "declined") {
    warn(`Stopped. ${describeStop(result.stopped)}`);
    process.exitCode = PROBLEM_FOUND;
  }
  return result;
}

export function sayCauses(causes: Grouped<CauseGroup>): void {
  const named = (text: string) => text || '""';
  sayGroups(causes, ({ exchange, key, cause }) => `${named(exchange)} / ${named(key)}: ${describeCause(cause)}`);
}

export function causesAsJson({ groups }: Grouped<CauseGroup>): object[] {
  return groups.map(({ cause, ...group }) => ({ ...group, cause: describeCause(cause), causeCode: cause.code }));
}

export function stopAsJson(reason: StopReason | undefined): object {
  return reason === undefined ? {} : { stopped: describeStop(reason), stoppedCode: reason.code };
}
