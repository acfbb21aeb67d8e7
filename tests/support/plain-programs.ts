// A team's hand-written resources, in the ways that a program can hold them beside a component.

import assert from "node:assert/strict";
import { Traffic } from "../../bench/traffic";
import { sharedBroker, Vhost } from "./broker";
import { Stack } from "./stack";

export const PLAIN = {
  vhost: `const { name: inVhost } = new rabbitmq.VHost("shop-vhost", { name: vhost });`,
  exchange: `const orders = new rabbitmq.Exchange("orders", { name: "orders", vhost: inVhost, settings: { type: "topic", durable: true } });`,
  // With no x-queue-type, as most are written.
  queue: `const billing = new rabbitmq.Queue("billing-queue", { name: "billing", vhost: inVhost, settings: { durable: true } });`,
  binding: `new rabbitmq.Binding("paid", { source: orders.name, destination: billing.name, destinationType: "queue", routingKey: "paid", vhost: inVhost });`,
};

export const plain = (...kinds: (keyof typeof PLAIN)[]) =>
  [kinds.includes("vhost") ? "" : "const inVhost = vhost;", ...kinds.map((kind) => PLAIN[kind])].join("\n");

export const asQuorum = (source: string) =>
  source.replace("{ durable: true }", '{ durable: true, arguments: { "x-queue-type": "quorum" } }');

export const topology = (args, name = "shop") => `new ours.Topology("${name}", { vhost, ...${JSON.stringify(args)} });`;
export const accepting = (rule, name) => ({ accept: [{ rule, name, reason: "On purpose." }] });

const PAUSE = "await new Promise((resolve) => setTimeout(resolve, 1500));";

/** Each puts the plain resources and the components into one program. */
export const STYLES = {
  synchronous: (stack, theirs, ours) => stack.program(`${theirs}\n${ours}`),
  // Nobody waits for the function, and the plain resources come last.
  async: (stack, theirs, ours) => stack.program(`(async () => { ${PAUSE} ${ours} ${PAUSE} ${theirs} })();`),
  inline: (stack, theirs, ours) => stack.inline(`${theirs}\n${ours}`),
};

let count = 0;

export class PlainProgram {
  traffic?: Traffic;

  private constructor(
    readonly stack: Stack,
    readonly vhost: Vhost,
    private readonly style: string,
  ) {}

  static async create(style = "synchronous", { hasVhost = true } = {}) {
    const name = `plain-${++count}`;
    const vhost = hasVhost ? await Vhost.create({ name }) : new Vhost(await sharedBroker(), name);
    return new PlainProgram(await Stack.create(), vhost, style);
  }

  write(theirs: string, ours = "") {
    const name = `const vhost = ${JSON.stringify(this.vhost.name)};`;
    STYLES[this.style](this.stack, `{ ${name} ${theirs} }`, `{ ${name} ${ours} }`);
    return this;
  }

  run(command: "preview" | "up") {
    if (this.style === "inline") return this.stack.inlineRun(command);
    return this.stack.pulumi(command, ...(command === "up" ? ["--yes", "--skip-preview"] : []));
  }

  async up() {
    const { status, output } = await this.run("up");
    assert.equal(status, 0, output);
    return output;
  }

  async assertRefused(expected: RegExp) {
    for (const command of ["preview", "up"] as const) {
      const { status, output } = await this.run(command);
      assert.notEqual(status, 0, output);
      assert.match(output, expected);
      if (this.style !== "inline") assert.doesNotMatch(output, /^\s+at .*:\d+|unhandled|leaked/m);
    }
  }

  /** Numbered messages go to "billing" from now on, and nobody takes them. */
  async startTraffic() {
    const route = { vhost: this.vhost.name, exchange: "orders", key: "paid" };
    const traffic = (this.traffic = new Traffic({ brokers: [this.vhost.broker], ...route, perSecond: 20 }));
    await traffic.until("a backlog", () => traffic.confirmed >= 20);
  }

  /** Every message so far, and some more, must be in "billing" once. */
  async assertAllKept({ mayDuplicate = false } = {}) {
    const { traffic } = this;
    const target = traffic.confirmed + 10;
    await traffic.until("more messages", () => traffic.confirmed >= target);
    const { lost, duplicated } = await traffic.drain(["billing"]);
    assert.deepEqual([lost, mayDuplicate ? 0 : duplicated], [0, 0]);
  }

  async remove() {
    await this.traffic?.close();
    await this.vhost.remove();
  }
}
