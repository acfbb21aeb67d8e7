import type { Command } from "commander";
import { findBroker } from "../../client/broker-target";
import { describeObject } from "../../model/rabbitmq/routing/vhost";
import { counted, quote } from "../../model/util/text";
import { prune, type PruneProgress, type RetiredInVhost } from "../../operations/prune";
import { confirm, requireTerminal } from "../confirm";
import { type ConnectOptions, withBrokerOptions } from "../connect";
import { duration } from "../option-values";
import { printJson } from "../output";
import { say, warn } from "../report";
import { describeKeep } from "../wording/monitoring";

interface PruneFlags extends ConnectOptions {
  wait?: number;
  dryRun?: boolean;
  yes?: boolean;
}

export function define(command: Command): void {
  withBrokerOptions(command.description("delete the retired wait queues and return exchanges that have drained"))
    .option("--wait <duration>", "how long to wait for fresh statistics (default: 1m)", duration)
    .option("--dry-run", "show the list, and delete nothing")
    .option("-y, --yes", "delete without asking")
    .action(run);
}

function listRetired(retired: RetiredInVhost[], print: (line: string) => void): void {
  for (const object of retired) {
    const named = `${describeObject(object)} in vhost ${quote(object.vhost)}`;
    print(object.keep ? `keep    ${named}: ${describeKeep(object.keep)}` : `delete  ${named}`);
  }
}

function retiredAsJson({ keep, ...object }: RetiredInVhost): object {
  return { ...object, ...(keep && { keep: describeKeep(keep), keepCode: keep.code }) };
}

async function run(flags: PruneFlags): Promise<void> {
  const { wait, dryRun = false, yes, json } = flags;
  const target = findBroker(flags);
  function ask(retired: RetiredInVhost[], drained: RetiredInVhost[]): Promise<boolean> {
    if (json) listRetired(retired, warn);
    requireTerminal();
    return confirm(`Delete ${counted(drained.length, "object")} at ${target.management.address}?`);
  }
  function onProgress(progress: PruneProgress): void {
    if (progress.step === "found" && !json) listRetired(progress.retired, say);
    if (progress.step === "awaiting-statistics" && process.stderr.isTTY) {
      warn(`Waiting for fresh statistics of ${counted(progress.queues, "queue")}.`);
    }
  }
  const { retired, deleted, stopped } = await prune(target, {
    wait,
    dryRun,
    onProgress,
    confirm: yes ? undefined : ask,
  });

  if (stopped?.code === "declined") throw new Error("Nothing was deleted.");
  if (json) printJson({ dryRun, retired: retired.map(retiredAsJson), deleted });
  else if (retired.length === 0) say("Nothing is retired.");
  else say(dryRun ? "This was a dry run, so nothing was deleted." : `Deleted ${counted(deleted.length, "object")}.`);
}
