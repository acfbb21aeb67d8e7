// Usage: AMQP_URL=amqp://user:password@host/vhost node consumer.mjs <queue>
//
// A failure is only rejected. The broker waits, delivers again, and parks the message after its last attempt.

import amqp from "amqplib";

const url = process.env.AMQP_URL;
const queue = process.argv[2];
if (!url || !queue) {
  console.error("Set AMQP_URL, and give the name of a queue.");
  process.exit(2);
}

/** Your work goes here. It can be given the same message twice. */
async function handle(body) {
  const order = JSON.parse(body);
  if (!(order.amount > 0)) throw new Error("the amount is not positive");
}

const connection = await amqp.connect(url);
const channel = await connection.createChannel();
// A crash counts against every message that the consumer holds, so it holds few.
await channel.prefetch(10);

// The queue belongs to the stack, so it is not declared here.
await channel.consume(queue, async (message) => {
  if (message === null) throw new Error(`The broker cancelled the consumer of ${queue}.`);
  const body = message.content.toString();
  try {
    await handle(body);
  } catch (error) {
    console.log(`failed ${body}: ${error.message}`);
    channel.reject(message, false);
    return;
  }
  channel.ack(message);
  console.log(`done ${body}`);
});
