// Logs what the alternate exchange caught. A caught message keeps the exchange and key that it was published with.

import amqp from "amqplib";

async function main(): Promise<void> {
  const connection = await amqp.connect(process.env.AMQP_URL ?? "amqp://127.0.0.1");
  const channel = await connection.createChannel();
  await channel.prefetch(10);
  await channel.consume("unroutable-to-log", (message) => {
    if (message === null) return;
    const { exchange, routingKey } = message.fields;
    console.log("caught", JSON.stringify({ exchange, routingKey, body: message.content.toString() }));
    channel.ack(message);
  });
}

void main();
