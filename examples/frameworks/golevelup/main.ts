// A NestJS service on @golevelup/nestjs-rabbitmq, which declares its own exchange and queue. Run it with: npm install && npm start

import { readFile } from "node:fs/promises";
import { MessageHandlerErrorBehavior, RabbitMQModule, RabbitSubscribe } from "@golevelup/nestjs-rabbitmq";
import { Injectable, Module } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";

interface Order {
  id: string;
  product: string;
}

@Injectable()
class Billing {
  @RabbitSubscribe({ exchange: "orders", routingKey: "order.paid", queue: "billing" })
  async charge({ id, product }: Order): Promise<void> {
    console.log(`attempt ${id}`);
    if (!(await readFile("catalog.txt", "utf8")).split(/\s+/).includes(product))
      throw new Error(`No price for ${product}`);
    console.log(`charged ${id}`);
  }
}

@Module({
  imports: [
    RabbitMQModule.forRoot({
      uri: process.env.AMQP_URL ?? "amqp://localhost",
      exchanges: [{ name: "orders", type: "topic" }],
      defaultSubscribeErrorBehavior: MessageHandlerErrorBehavior.NACK, // needed for retry
    }),
  ],
  providers: [Billing],
})
class BillingModule {}

await NestFactory.createApplicationContext(BillingModule);
