// A publisher's own defences: confirms, `mandatory`, and a handler for returns.

import amqp, { type ChannelModel } from "amqplib";

async function publish(connection: ChannelModel, exchange: string, key: string): Promise<string> {
  const channel = await connection.createConfirmChannel();
  let outcome = "confirmed";
  // A return arrives before the confirm, so a confirm alone does not mean that a queue has the message.
  channel.on("return", () => (outcome = "returned, because nothing routes it"));
  channel.on("error", (error: Error) => (outcome = `channel closed: ${error.message}`));

  const refusal = await new Promise<unknown>((resolve) => {
    channel.publish(
      exchange,
      key,
      Buffer.from(`sent with key "${key}"`),
      { mandatory: true, persistent: true },
      resolve,
    );
  });
  if (!refusal) await channel.close();
  else if (outcome === "confirmed") outcome = "refused by the broker";
  return outcome;
}

async function main(): Promise<void> {
  const connection = await amqp.connect(process.env.AMQP_URL ?? "amqp://127.0.0.1");
  for (const [exchange, key] of [
    ["main-exchange", ""],
    // The alternate exchange takes this one, so it is not returned.
    ["main-exchange", "unknown"],
    // This exchange has no alternate exchange.
    ["amq.direct", "unknown"],
    // No alternate exchange can catch a mistyped exchange.
    ["main-exchnage", ""],
  ] as const) {
    console.log(`${exchange} / "${key}": ${await publish(connection, exchange, key)}`);
  }
  await connection.close();
}

void main();
