// A NestJS microservice that declares its own queue. Run it with: npm install && npm start

import { readFile } from "node:fs/promises";
import { Controller, Module } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { Ctx, EventPattern, type MicroserviceOptions, Payload, RmqContext, Transport } from "@nestjs/microservices";

interface Order {
  id: string;
  product: string;
}

async function charge({ id, product }: Order): Promise<void> {
  console.log(`attempt ${id}`);
  if (!(await readFile("catalog.txt", "utf8")).split(/\s+/).includes(product))
    throw new Error(`No price for ${product}`);
  console.log(`charged ${id}`);
}

/** Nest leaves both answers to the handler. */
function settle(context: RmqContext, work: Promise<void>): Promise<void> {
  const [channel, message] = [context.getChannelRef(), context.getMessage()];
  return work.then(
    () => channel.ack(message),
    (error) => {
      console.error(error);
      channel.reject(message, false);
    },
  );
}

@Controller()
class BillingController {
  @EventPattern<string>("order.paid")
  paid(@Payload() order: Order, @Ctx() context: RmqContext): Promise<void> {
    let work = charge(order);
    work = settle(context, work); // needed for retry
    return work;
  }
}

@Module({ controllers: [BillingController] })
class BillingModule {}

const app = await NestFactory.createMicroservice<MicroserviceOptions>(BillingModule, {
  transport: Transport.RMQ,
  options: {
    urls: [process.env.AMQP_URL ?? "amqp://localhost"],
    queue: "billing",
    noAck: false, // needed for retry
  },
});
await app.listen();
