// Publishes a good, a mistyped and an always-failing message, and reports where the broker put each.

import { randomUUID } from "node:crypto";
import amqp, { type ChannelModel, type ConsumeMessage } from "amqplib";
import type { StackTopology } from "../model/plan/stack";
import { counted } from "../model/util/text";
import { waitFor } from "./system";

const [EXCHANGE, KEY, MISTYPED_KEY, QUEUE] = ["orders", "order.paid", "order.payed", "billing"];

export async function showWhereMessagesEnd(
  address: string,
  credentials: { username: string; password: string },
  topologies: StackTopology[],
): Promise<void> {
  const plan = topologies.find((topology) => topology.plan.outputs.queues[QUEUE])?.plan;
  const holding = [
    plan?.outputs.queues[QUEUE]?.parkedQueue ?? [],
    plan?.outputs.exchanges[EXCHANGE]?.unroutableQueues ?? [],
  ].flat();
  // Another stack file than the sample has nothing to send these messages to.
  if (plan === undefined || holding.length < 2) return;

  const { hostname, port } = new URL(address);
  const connection = await amqp.connect({
    hostname,
    port: Number(port),
    vhost: encodeURIComponent(plan.definitions.vhost),
    ...credentials,
  });
  try {
    console.log(`\nPublishing three messages to ${EXCHANGE}:`);
    for (const line of await publishAndFollow(connection, holding)) console.log(`  ${line}`);
  } finally {
    await connection.close();
  }
}

async function publishAndFollow(connection: ChannelModel, holding: string[]): Promise<string[]> {
  const samples = [
    { label: "good", key: KEY },
    { label: "mistyped", key: MISTYPED_KEY },
    { label: "always failing", key: KEY },
  ].map((sample) => ({ ...sample, id: randomUUID(), deliveries: 0, end: "" }));
  // Messages that are not this run's stay unacknowledged, and go back when the connection closes.
  const sampleFor = (message: ConsumeMessage | null) => samples.find(({ id }) => id === message?.properties.messageId);
  const channel = await connection.createConfirmChannel();

  await channel.consume(QUEUE, (message) => {
    const sample = sampleFor(message);
    if (message === null || sample === undefined) return;
    sample.deliveries++;
    if (sample.label === "always failing") return channel.reject(message, false);
    channel.ack(message);
    sample.end = `consumed from ${QUEUE}`;
  });
  for (const queue of holding) {
    await channel.consume(queue, (message) => {
      const sample = sampleFor(message);
      if (sample === undefined) return;
      sample.end = `kept in ${queue}${sample.deliveries > 0 ? `, after ${counted(sample.deliveries, "attempt")}` : ""}`;
    });
  }

  for (const { label, key, id } of samples)
    channel.publish(EXCHANGE, key, Buffer.from(label), { messageId: id, persistent: true });
  await channel.waitForConfirms();
  // With long delays configured, the failing message may still be waiting; that is reported, and is no error.
  await waitFor("the messages to settle", () => samples.every(({ end }) => end !== ""), 30_000).catch(() => undefined);
  await channel.close();
  return samples.map(({ label, key, end, deliveries }) => {
    return `${label.padEnd(16)}${key.padEnd(13)}${end || `not settled after 30 s and ${counted(deliveries, "attempt")}`}`;
  });
}
