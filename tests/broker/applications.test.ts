import assert from "node:assert/strict";
import amqp from "amqplib";
import { planTopology } from "../../model/plan";
import { objectsOf } from "../../model/plan/combine";
import { Vhost, waitFor } from "../support/broker";

describe("an application's further rights", () => {
  const plan = planTopology("shop", {
    exchanges: { orders: { type: "topic" } },
    queues: { prices: { bindings: [{ exchange: "orders", key: "price" }] }, other: {} },
    applications: {
      asker: { existing: true, publishesTo: ["orders"], awaitsReplies: true },
      server: { existing: true, consumesFrom: ["prices"], sendsReplies: true },
      declarer: { existing: true, declares: ["orders", "prices"] },
      stated: { existing: true, rights: { configure: ["tmp.*", "a+b"] } },
    },
  });
  let vhost: Vhost;
  const connections = [];

  async function channelOf(user: string) {
    const connection = await amqp.connect(vhost.broker.amqpUrl(vhost.name).replace("guest:guest", `${user}:secret`));
    connections.push(connection.on("error", () => undefined));
    return (await connection.createConfirmChannel()).on("error", () => undefined);
  }
  const refused = async (user: string, attempt) => assert.rejects(attempt(await channelOf(user)), /ACCESS.REFUSED/);

  before(async () => {
    vhost = await (await Vhost.create()).load(plan.definitions);
    for (const permissions of objectsOf(plan, "permissions")) {
      await vhost.broker.management.send("PUT", ["users", permissions.name], {}, { password: "secret", tags: "" });
      await vhost.api("PUT", "permissions", [permissions.name], permissions);
    }
  });
  after(async () => {
    await Promise.all(connections.map((connection) => connection.close()));
    await vhost.remove();
  });

  it("let a request be answered, in a queue that the broker names and by direct reply-to", async () => {
    const server = await channelOf("server");
    await server.consume("prices", ({ properties }) => server.sendToQueue(properties.replyTo, Buffer.from("5")), {
      noAck: true,
    });
    const asker = await channelOf("asker");
    const answers = [];
    for (const replyTo of [(await asker.assertQueue("", { exclusive: true })).queue, "amq.rabbitmq.reply-to"]) {
      await asker.consume(replyTo, ({ content }) => answers.push(String(content)), { noAck: true });
      asker.publish("orders", "price", Buffer.from("?"), { replyTo });
    }
    await waitFor("both answers", () => answers.join() === "5,5");
    await refused("asker", (channel) => channel.get("prices"));
    await refused("server", (channel) => channel.assertQueue("", { exclusive: true }));
  });

  it("let a client declare and bind what it lists, and nothing else", async () => {
    const channel = await channelOf("declarer");
    await channel.assertExchange("orders", "topic");
    await channel.assertQueue("prices", { arguments: plan.outputs.queues.prices.arguments });
    await channel.bindQueue("prices", "orders", "price");
    await refused("declarer", (own) => own.bindQueue("other", "orders", "#"));
    await refused("declarer", (own) => own.deleteQueue("prices.parked"));
  });

  it("take * for any text, and all else for itself", async () => {
    const channel = await channelOf("stated");
    for (const name of ["tmp.1.x", "a+b"]) await channel.assertQueue(name);
    for (const name of ["tmp-1", "aab", "x.tmp.1"]) await refused("stated", (own) => own.assertQueue(name));
  });
});
