// Throwaway brokers, with the settings that `Broker` ships.

import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { LocalBroker, type LocalBrokerOptions } from "../dev/local-broker";
import type { Definitions } from "../model/rabbitmq/definitions";
import { exportDefinitions } from "../model/rabbitmq/write-export";

export type Nodes = [LocalBroker, ...LocalBroker[]];

/** Runs `work` on a new cluster of `size` nodes, and removes them afterwards. */
export async function withBrokers<T>(
  size: number,
  options: LocalBrokerOptions,
  work: (nodes: Nodes) => Promise<T>,
): Promise<T> {
  const create = (peer?: LocalBroker) =>
    new LocalBroker(mkdtempSync(join(tmpdir(), "rabbitmq-topology-")), { ...options, peer });
  const first = create();
  const others = Array.from({ length: size - 1 }, () => create(first));
  const remove = () => Promise.all([first, ...others].map((node) => node.remove()));
  // Brokers run detached, so an interrupted run must end them itself.
  const interrupted = () => void remove().finally(() => process.exit(130));
  process.once("SIGINT", interrupted).once("SIGTERM", interrupted);

  try {
    await first.start();
    for (const node of others) {
      await node.start();
      for (const command of [["stop_app"], ["join_cluster", first.node], ["start_app"]]) await node.control(...command);
    }
    return await work([first, ...others]);
  } finally {
    await remove();
    process.off("SIGINT", interrupted).off("SIGTERM", interrupted);
  }
}

/** Creates the vhost, and everything in it. */
export async function declare({ management }: LocalBroker, definitions: Definitions): Promise<void> {
  await management.send("PUT", ["vhosts", definitions.vhost]);
  await management.send("POST", ["definitions", definitions.vhost], {}, exportDefinitions([definitions]));
}
