import type { Command } from "commander";
import type { BrokerTarget } from "../../client/broker-target";
import { BrokerError } from "../../client/management";
import { readDefinitions } from "../../client/read";
import { freshCounts } from "../../client/statistics";
import { type RetiredObject, retiredObjects, retiredQueues } from "../../model/monitoring/retired";
import { describeObject, VhostIndex } from "../../model/rabbitmq/routing/vhost";
import { counted, quote } from "../../model/util/text";
import { confirm, requireTerminal } from "../confirm";
import { type ConnectOptions, findBroker, withBrokerOptions } from "../connect";
import { duration } from "../option-values";
import { printJson } from "../output";
import { say, warn } from "../report";

interface PruneFlags extends ConnectOptions {
  wait?: number;
  dryRun?: boolean;
  yes?: boolean;
}

type RetiredInVhost = RetiredObject & { vhost: string };

const DEFAULT_WAIT = 60_000;

export function define(command: Command): void {
  withBrokerOptions(command.description("delete the retired wait queues and return exchanges that have drained"))
    .option("--wait <duration>", "how long to wait for fresh statistics (default: 1m)", duration)
    .option("--dry-run", "show the list, and delete nothing")
    .option("-y, --yes", "delete without asking")
    .action(prune);
}

/** A quorum queue cannot be deleted "if empty", so it must be seen unbound, then empty, then still unbound. */
async function survey({ management, vhosts, declared }: BrokerTarget, wait: number): Promise<RetiredInVhost[]> {
  async function inVhost(vhost: string): Promise<RetiredInVhost[]> {
    const plan = declared.get(vhost);
    const stack = plan && new VhostIndex(plan.definitions);
    const read = async () => new VhostIndex(await readDefinitions(management, vhost));
    const names = retiredQueues(await read(), stack).map(({ name }) => name);
    if (names.length > 0 && process.stderr.isTTY)
      warn(`Waiting for fresh statistics of ${counted(names.length, "queue")}.`);
    const counts = await freshCounts(management, vhost, names, wait);
    return retiredObjects(await read(), counts, stack).map((object) => ({ vhost, ...object }));
  }
  return (await Promise.all(vhosts.map(inVhost))).flat();
}

const describe = (object: RetiredInVhost) => `${describeObject(object)} in vhost ${quote(object.vhost)}`;
const drained = (objects: RetiredInVhost[]) => objects.filter(({ keep }) => keep === undefined);

async function prune(options: PruneFlags): Promise<void> {
  const { dryRun = false, yes, json, wait = DEFAULT_WAIT } = options;
  const broker = findBroker(options);
  const retired = await survey(broker, wait);
  let doomed = dryRun ? [] : drained(retired);

  if (!json || (!yes && doomed.length > 0)) {
    const print = json ? warn : say;
    if (retired.length === 0) print("Nothing is retired.");
    for (const object of retired)
      print(object.keep ? `keep    ${describe(object)}: ${object.keep}` : `delete  ${describe(object)}`);
  }
  if (!yes && doomed.length > 0) {
    requireTerminal();
    if (!(await confirm(`Delete ${counted(doomed.length, "object")} at ${broker.management.address}?`))) {
      throw new Error("Nothing was deleted.");
    }
    // A deployment may have put some back to use while the question was open.
    const agreed = new Set(doomed.map(describe));
    doomed = drained(await survey(broker, wait)).filter((object) => agreed.has(describe(object)));
  }

  for (const { vhost, kind, name } of doomed) {
    await broker.management.send("DELETE", [`${kind}s`, vhost, name]).catch((error: unknown) => {
      if (!(error instanceof BrokerError && error.fault === "not-found")) throw error;
    });
  }
  if (json) printJson({ dryRun, retired, deleted: doomed });
  else if (retired.length > 0)
    say(dryRun ? "This was a dry run, so nothing was deleted." : `Deleted ${counted(doomed.length, "object")}.`);
}
