// A queue under numbered traffic by three routes, for `migrate` to move while things go wrong; and the count afterwards.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { connect } from "amqplib";
import { readConnectionLimit } from "../client/connections";
import { readDefinitions } from "../client/read";
import { CHECKOUT } from "../dev/system";
import type { QueueArgs } from "../model/declaration/arguments";
import { planTopology } from "../model/plan";
import { type Definitions, emptyDefinitions, type Table } from "../model/rabbitmq/definitions";
import { identityOfBinding } from "../model/rabbitmq/identity";
import { keepingPolicyName } from "../model/rabbitmq/moves";
import { identitiesIn } from "../model/rabbitmq/retired";
import { declare, type Nodes } from "./brokers";
import { Relay } from "./edits/relay";
import { holdAndRequeue, reject, type Route, Traffic } from "./traffic";

export const QUEUE = "jobs";
const SIBLING = "audit";
const BACKLOG = 300;

interface Design {
  /** What is on the broker, if it is ours. */
  was?: QueueArgs;
  becomes: QueueArgs;
  /** One argument that tells the new queue from the old. */
  shows: [string, unknown];
  /** Its consumer rejects. Otherwise it holds each message, and puts it back. */
  isRejecting?: boolean;
  ends: string[];
}

const retry = { delays: ["1s", "2s"] };

const DESIGNS = {
  /** Someone else's, with a slow consumer. */
  classic: {
    becomes: { existing: true, type: "quorum" },
    shows: ["x-queue-type", "quorum"],
    ends: [QUEUE],
  },
  /** Ours, with retries waiting. */
  retrying: {
    was: { retry },
    becomes: { retry, deliveryLimit: 9 },
    shows: ["x-delivery-limit", 9],
    isRejecting: true,
    ends: [`${QUEUE}.parked`],
  },
  /** Ours, with a slow consumer. */
  quorum: {
    was: { deliveryLimit: 1000 },
    becomes: { deliveryLimit: 2000 },
    shows: ["x-delivery-limit", 2000],
    ends: [QUEUE],
  },
} satisfies Record<string, Design>;

export type DesignName = keyof typeof DESIGNS;

const BOUND_ROUTES: Route[] = [
  { exchange: "amq.topic", key: "order.paid" },
  { exchange: "amq.headers", key: "", headers: { tenant: "north" } },
];

function definitionsFor(vhost: string, { was }: Design): Definitions {
  const queue = (name: string, type: string) => ({
    name,
    type,
    durable: true,
    autoDelete: false,
    arguments: { "x-queue-type": type },
  });
  const binding = (source: string, destination: string, routingKey: string, table: Table = {}) =>
    ({ source, destination, destinationType: "queue", routingKey, arguments: table }) as const;
  const own = was
    ? planTopology("shop", { vhost, queues: { [QUEUE]: was } }).definitions
    : { ...emptyDefinitions(vhost), queues: [queue(QUEUE, "classic")] };
  return {
    ...own,
    queues: [...own.queues, queue(SIBLING, "quorum")],
    bindings: [
      ...own.bindings,
      binding("amq.topic", QUEUE, "order.*"),
      binding("amq.headers", QUEUE, "", { "x-match": "any", tenant: "north", region: 7 }),
      binding("amq.topic", SIBLING, "#"),
    ],
  };
}

export interface MoveCounts {
  confirmed: number;
  lost: number;
  duplicated: number;
  /** All else that is wrong. */
  faults: string[];
}

export class MoveScene {
  readonly vhost: string;
  readonly stackFile: string;

  private constructor(
    private readonly nodes: Nodes,
    private readonly design: Design,
    private readonly before: Definitions,
    readonly traffic: Traffic,
    private readonly hold: { milliseconds: number },
  ) {
    const { vhost } = before;
    this.vhost = vhost;
    this.stackFile = join(nodes[0].folder, `Pulumi.${vhost}.yaml`);
    const topologies = { shop: { vhost, queues: { [QUEUE]: design.becomes } } };
    writeFileSync(this.stackFile, JSON.stringify({ config: { "rabbitmq-topology:topologies": topologies } }));
  }

  /** With `isBoundOnly`, nothing is sent through the default exchange. A slow consumer holds a message for `milliseconds`. */
  static async start(
    nodes: Nodes,
    vhost: string,
    name: DesignName,
    { isBoundOnly = false, milliseconds = 1500 } = {},
  ): Promise<MoveScene> {
    const design: Design = DESIGNS[name];
    await declare(nodes[0], definitionsFor(vhost, design));
    const before = await readDefinitions(nodes[0].management, vhost);
    const hold = { milliseconds };
    // The clients use another node than the command does.
    const traffic = new Traffic({
      brokers: nodes.toReversed(),
      vhost,
      fail: design.isRejecting ? reject : holdAndRequeue(hold),
      messages: BACKLOG,
      perSecond: 1000,
    });
    traffic.routes = [...BOUND_ROUTES, ...(isBoundOnly ? [] : [{ exchange: "", key: QUEUE }])];
    await traffic.until("a backlog", () => traffic.confirmed >= BACKLOG);
    [traffic.messages, traffic.perSecond] = [Infinity, 50];
    traffic.failIn(QUEUE);
    await traffic.flow(10);
    return new MoveScene(nodes, design, before, traffic, hold);
  }

  /** Runs the command. `afterWrite` is called before it hears of each change that it has made over HTTP. */
  async migrate(
    args: string[],
    afterWrite?: (count: number, write: string, kill: () => void) => unknown,
  ): Promise<{ status: number | null; output: string }> {
    const [broker] = this.nodes;
    const relay: Relay = new Relay(
      broker.endpoint,
      async (count) => void (await afterWrite?.(count, relay.writes.at(-1) ?? "", kill)),
    );
    const env = { PATH: process.env.PATH, ...broker.env, RABBITMQ_ENDPOINT: await relay.listen() };
    const program = ["--require", require.resolve("tsx/cjs"), join(CHECKOUT, "cli", "main.ts")];
    const child = spawn(process.execPath, [...program, "migrate", QUEUE, "--stack", this.stackFile, "--yes", ...args], {
      env,
    });
    function kill(): void {
      relay.dropWrites();
      child.kill("SIGKILL");
    }
    let output = "";
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text) => (output += text));
    const [status] = (await once(child, "close")) as [number | null];
    await relay.close();
    return { status, output };
  }

  async count({ isMoved = true } = {}): Promise<MoveCounts> {
    const { before, design, traffic, vhost } = this;
    const { management } = this.nodes[0];
    const faults = (await readConnectionLimit(management, vhost)) === undefined ? [] : ["The vhost is closed."];
    // Or it would keep the messages from being counted.
    this.hold.milliseconds = 200;
    if (faults.length === 0) await traffic.flow(10);
    const { confirmed, lost, unexpected, duplicated } = await traffic.drain(design.ends, [SIBLING]);
    if (unexpected > 0) faults.push(`${unexpected} messages were never sent.`);

    const after = await readDefinitions(management, vhost);
    const [key, value] = design.shows;
    if ((after.queues.find(({ name }) => name === QUEUE)?.arguments[key] === value) !== isMoved)
      faults.push(`The queue is ${isMoved ? "not " : ""}moved.`);
    const [had, has] = [before, after].map((all) =>
      [...identitiesIn(all), ...all.bindings.map(identityOfBinding)]
        .filter((identity) => identity !== `policy ${keepingPolicyName(QUEUE)}`)
        .sort(),
    );
    if (!isDeepStrictEqual(had, has)) faults.push(`The vhost had ${had?.join(", ")}, and has ${has?.join(", ")}.`);
    const bodies = await this.emptySibling();
    if (bodies.length === 0 || new Set(bodies).size !== bodies.length)
      faults.push("The sibling queue has no message, or a copy.");
    await management.send("DELETE", ["vhosts", vhost]);
    return { confirmed, lost, duplicated, faults };
  }

  private async emptySibling(): Promise<string[]> {
    const connection = await connect(this.nodes[0].amqpUrl(this.vhost));
    const channel = await connection.createChannel();
    const { messageCount } = await channel.checkQueue(SIBLING);
    const bodies: string[] = [];
    await channel.consume(SIBLING, (message) => bodies.push(String(message?.content)), { noAck: true });
    await this.traffic.until("the sibling's messages", () => bodies.length >= messageCount);
    await connection.close();
    return bodies;
  }
}
