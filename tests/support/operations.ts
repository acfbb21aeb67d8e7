// Helpers for the tests of status, peek, replay, discard and prune.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { AmqpConnection } from "../../client/amqp/connection";
import { joinProperties } from "../../client/amqp/message";
import { Publisher } from "../../client/amqp/publisher";
import { scanQueue } from "../../client/amqp/scan-queue";
import type { BrokerTarget } from "../../client/broker-target";
import { Management } from "../../client/management";
import { CHECKOUT } from "../../dev/system";
import { REPLAY_HEADERS } from "../../model/held/held-message";
import { replay } from "../../operations/replay";
import { privateBroker, scratchFolder, Vhost, waitFor } from "./broker";
import { start, startScript } from "./process";

export const SHOP = {
  exchanges: { orders: { type: "topic" } },
  queues: {
    billing: { bindings: [{ exchange: "orders", key: "order.paid" }] },
    audit: { bindings: [{ exchange: "orders", key: "order.paid" }] },
  },
};

/** For quorum queues that start from now on. */
export const sampleOften = (broker) =>
  broker.control("eval", "application:set_env(rabbit, quorum_tick_interval, 500).");

/** A private broker for `prune`, which waits for new samples. By default they come every 5 s. */
export async function samplingBroker(settings = {}, plugins: string[] = []) {
  const retention = ["global.minute", "basic.minute", "detailed.10"].map((kind) => [
    `management.sample_retention_policies.${kind}`,
    1,
  ]);
  const broker = await privateBroker({ plugins, settings: { ...Object.fromEntries(retention), ...settings } });
  await sampleOften(broker);
  return broker;
}

export function stackFile(config, folder = scratchFolder()) {
  const file = join(folder, "Pulumi.dev.yaml");
  writeFileSync(file, stringify({ config }, { aliasDuplicateObjects: false }));
  return file;
}

/** What an operation takes, for a vhost with no stack. `access` replaces the broker's own settings. */
export function targetOf(vhost: Vhost, access = {}): BrokerTarget {
  const management = new Management({ ...vhost.broker.management.access, ...access });
  return { management, vhosts: [vhost.name], declared: new Map() };
}

/** The result of an operation that must run to its end, and move every message that it chooses. */
export async function completed(operation) {
  const result = await operation;
  assert.equal(result.stopped, undefined);
  assert.deepEqual(result.stayed?.groups ?? [], []);
  return result;
}

/** Starts a command against a vhost. */
export function begin(vhost: Vhost, args: string[], env = {}) {
  return startScript("cli/main.ts", [...args, "--vhost", vhost.name], { env: { ...vhost.broker.env, ...env } });
}

export function command(vhost: Vhost, args: string[], env = {}) {
  return begin(vhost, args, env).done;
}

/** Runs a command with --json, checks its exit status, and returns its report. */
export async function report(vhost: Vhost, args: string[], status = 0, env = {}) {
  const result = await command(vhost, [...args, "--json"], env);
  assert.equal(result.status, status, result.output);
  return JSON.parse(result.stdout);
}

/** The command's words, for a program that runs it in turn. */
export function cliArguments(vhost: Vhost, args: string[]) {
  const program = [process.execPath, "--require", require.resolve("tsx/cjs"), join(CHECKOUT, "cli/main.ts")];
  return [...program, ...args, "--vhost", vhost.name];
}

/** Runs a command on a pseudo-terminal. `answer` is called when it asks, and gives what to type. */
export function onTerminal(vhost: Vhost, args: string[], answer = async () => "") {
  const relay = `import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))`;
  const keys = join(scratchFolder(), "keys");
  const script = 'mkfifo "$0" && exec python3 -c "$@" <>"$0"';
  const { child, seen, done } = start("sh", ["-c", script, keys, relay, ...cliArguments(vhost, args)], {
    env: vhost.broker.env,
  });
  void (async () => {
    while (!seen.stdout.includes("[y/N]")) await once(child.stdout, "data");
    writeFileSync(keys, `${await answer()}\n`);
  })();
  return done;
}

export function withConnection(vhost: Vhost, work) {
  const address = { tls: false, hostname: "127.0.0.1", port: vhost.broker.ports.amqp };
  return AmqpConnection.use({ address, access: vhost.broker.management.access, vhost: vhost.name }, work);
}

/** Publishes properties and a key that amqplib cannot encode. */
export function publishBytes(vhost: Vhost, exchange: string, key: Buffer, properties, body: Buffer) {
  return withConnection(vhost, async (connection) => {
    const publisher = await Publisher.open(connection);
    const message = { exchange, key, properties: joinProperties(properties), body };
    assert.equal(await new Promise((settle) => publisher.send({ ...message, settle })), "sent");
  });
}

export async function exactContents(vhost: Vhost, queue: string) {
  const messages = [];
  await withConnection(vhost, (connection) => scanQueue(connection, queue, (message) => !messages.push(message)));
  return messages;
}

/** What is left of a replayed message's headers without those that `replay` adds. */
export const unstamped = (headers) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !Object.values(REPLAY_HEADERS).includes(name)));

export const numbers = (count: number) => Array.from({ length: count }, (_, number) => number);

/** Publishes messages whose bodies are 0, 1, 2 and so on. */
export async function fill(
  vhost: Vhost,
  exchange: string,
  count: number,
  keyOf: (number: number) => string = () => "order.paid",
) {
  const channel = await vhost.channel();
  for (const number of numbers(count)) {
    channel.publish(exchange, keyOf(number), Buffer.from(String(number)), { persistent: true });
    if (number % 2000 === 0) await channel.waitForConfirms();
  }
  await channel.waitForConfirms();
  await channel.close();
}

/** Empties a queue with plain amqplib, and returns the numbers in the order that they came. */
export async function drain(vhost: Vhost, queue: string) {
  const depth = await vhost.depth(queue);
  const found: number[] = [];
  if (depth === 0) return found;
  const channel = await vhost.channel();
  await new Promise((resolve) =>
    channel.consume(queue, ({ content }) => found.push(Number(content)) === depth && resolve(undefined), {
      noAck: true,
    }),
  );
  await channel.close();
  return found;
}

/**
 * After a crash, replays "billing.parked" until all `total` have reached "billing", and returns what came. What was in
 * flight gets back to the parked queue only some time later.
 */
export async function replayRest(vhost: Vhost, total: number) {
  const arrived: number[] = [];
  // One consumer throughout, since a queue that is recovering can have more than its depth says.
  const channel = await vhost.channel();
  await channel.consume("billing", ({ content }) => arrived.push(Number(content)), { noAck: true });
  await waitFor(`all ${total} messages to arrive`, async () => {
    const { moved } = await completed(replay(targetOf(vhost), "billing.parked"));
    return moved === 0 && new Set(arrived).size === total;
  }).catch((error) => assert.fail(`${error.message} ${new Set(arrived).size} did.`));
  await channel.close();
  return arrived;
}

/** Rejects the next deliveries of a queue, as a failing consumer would, and returns them. */
export async function rejectNext(vhost: Vhost, queue: string, count: number) {
  const channel = await vhost.channel();
  const rejected = [];
  while (rejected.length < count) {
    const message = await waitFor(`a message in ${queue}`, () => channel.get(queue));
    channel.reject(message, false);
    rejected.push(message);
  }
  await channel.close();
  return rejected;
}
