// What moves a backlog in the benchmarks: one of our commands, or a shovel.

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";
import type { ConfirmChannel } from "amqplib";
import type { LocalBroker } from "../dev/local-broker";
import { CHECKOUT } from "../dev/system";

export const BODY = randomBytes(256);

/** What a message carries after one rejection. */
export const REJECTED_ONCE = {
  tenant: "north",
  "x-death": [
    {
      count: 1,
      reason: "rejected",
      queue: "billing",
      time: { "!": "timestamp", value: 1_700_000_000 },
      exchange: "orders",
      "routing-keys": ["order.paid"],
    },
  ],
  ...Object.fromEntries(
    ["first", "last"].flatMap((end) => [
      [`x-${end}-death-exchange`, "orders"] as const,
      [`x-${end}-death-queue`, "billing"] as const,
      [`x-${end}-death-reason`, "rejected"] as const,
    ]),
  ),
};

const REPORT_PEAK = 'data:text/javascript,process.on("exit", () => console.error(process.resourceUsage().maxRSS))';

export async function fill(channel: ConfirmChannel, exchange: string, count: number, headers?: object): Promise<void> {
  for (let sent = 1; sent <= count; sent++) {
    channel.publish(exchange, "order.paid", BODY, { persistent: true, headers });
    if (sent % 2000 === 0 || sent === count) await channel.waitForConfirms();
  }
}

/** The whole built command, in a process of its own. */
export async function runCommand(broker: LocalBroker, args: string[]): Promise<{ stdout: string; peakMib: number }> {
  const program = ["--import", REPORT_PEAK, join(CHECKOUT, "dist", "cli", "main.js")];
  const env = { PATH: process.env.PATH, ...broker.env };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [...program, ...args], { env });
  return { stdout, peakMib: Number(stderr.trim().split("\n").at(-1)) / 1024 };
}

export async function startShovel(
  { management }: LocalBroker,
  vhost: string,
  queue: string,
  exchange: string,
): Promise<void> {
  // With no host, a shovel runs inside the broker and skips the network.
  const uri = `amqp:///${vhost}`;
  const value = {
    "src-uri": uri,
    "src-queue": queue,
    "dest-uri": uri,
    "dest-exchange": exchange,
    "ack-mode": "on-confirm",
  };
  await management.send("PUT", ["parameters", "shovel", vhost, queue], {}, { value });
}
