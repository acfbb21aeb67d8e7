// What can go wrong during a move. Each ends with the command run to its end, and the count.

import { connect } from "amqplib";
import { say, waitFor } from "../dev/system";
import { type Nodes, withBrokers } from "./brokers";
import { printTable } from "./measure";
import { type DesignName, type MoveCounts, MoveScene, QUEUE } from "./move-run";

const SIDE_BY_SIDE = 6;
const PAUSE = ["--pause"];
let scenes = 0;

const start = (nodes: Nodes, design: DesignName, isBoundOnly = false) =>
  MoveScene.start(nodes, `move-${++scenes}`, design, { isBoundOnly });
const isDeletion = (write: string) => new RegExp(` DELETE queues/[^/]+/${QUEUE}[? ]`).test(write);

async function finish(
  scene: MoveScene,
  args: string[],
  afterWrite?: Parameters<MoveScene["migrate"]>[1],
): Promise<MoveCounts> {
  const { status, output } = await scene.migrate(args, afterWrite);
  if (status === 0) return scene.count();
  await scene.traffic.close();
  throw new Error(`migrate failed:\n${output}`);
}

export async function undisturbed(nodes: Nodes, design: DesignName, { pause = true } = {}): Promise<MoveCounts> {
  return finish(await start(nodes, design, !pause), pause ? PAUSE : ["--no-default-exchange"]);
}

/** Kills one run after each of these numbers of changes. `kills` is less if a run ended sooner. */
export async function killedAt(
  nodes: Nodes,
  design: DesignName,
  steps: number[],
): Promise<MoveCounts & { kills: number }> {
  const scene = await start(nodes, design);
  let kills = 0;
  for (const step of steps) {
    const { status } = await scene.migrate(PAUSE, (count, _write, kill) => count === step && kill());
    if (status === null) kills++;
  }
  return { ...(await finish(scene, PAUSE)), kills };
}

/** A client declares the old queue in the moment in which it is missing. */
export async function redeclared(nodes: Nodes): Promise<MoveCounts & { deletions: number }> {
  const scene = await start(nodes, "classic", true);
  const connection = await connect(nodes[0].amqpUrl(scene.vhost));
  const channel = await connection.on("error", () => undefined).createChannel();
  let deletions = 0;
  const counts = await finish(scene, ["--no-default-exchange"], async (_count, write) => {
    if (!isDeletion(write) || ++deletions > 1) return;
    await channel.assertQueue(QUEUE, { arguments: { "x-queue-type": "classic" } });
    await channel.bindQueue(QUEUE, "amq.topic", "order.*");
    await connection.close();
  });
  return { ...counts, deletions };
}

/** The first node dies just after the queue is deleted, or else after the change with this number. */
export async function brokerKilled(nodes: Nodes, design: DesignName, step?: number): Promise<MoveCounts> {
  const [broker] = nodes;
  const scene = await start(nodes, design);
  const { status } = await scene.migrate(
    PAUSE,
    (count, write) => (step ? count === step : isDeletion(write)) && broker.stop("SIGKILL"),
  );
  if (status === 0) throw new Error("The move ended before the broker was killed.");
  await broker.start();
  await waitFor("the queues to have leaders", async () => {
    const queues = await broker.management.get<{ state?: string }[]>(["queues", scene.vhost]);
    return queues.every(({ state }) => state === "running" || state === "idle");
  });
  return finish(scene, PAUSE);
}

const total = (all: MoveCounts[]): MoveCounts =>
  all.reduce((sum, one) => ({
    confirmed: sum.confirmed + one.confirmed,
    lost: sum.lost + one.lost,
    duplicated: sum.duplicated + one.duplicated,
    faults: [...sum.faults, ...one.faults],
  }));

async function killedAtEveryStep(nodes: Nodes, design: DesignName): Promise<[string, MoveCounts]> {
  const runs: Awaited<ReturnType<typeof killedAt>>[] = [];
  while (runs.every(({ kills }) => kills > 0)) {
    const steps = Array.from({ length: SIDE_BY_SIDE }, (_, at) => runs.length + at + 1);
    runs.push(...(await Promise.all(steps.map((step) => killedAt(nodes, design, [step])))));
  }
  return [`${design}: killed at each of ${runs.filter(({ kills }) => kills > 0).length} steps`, total(runs)];
}

/** Returns what went wrong. */
export async function countMoves(): Promise<string[]> {
  const rows: [string, MoveCounts][] = [];
  const note = (row: [string, MoveCounts]) => {
    say(`${row[0]}: ${JSON.stringify(row[1])}`);
    rows.push(row);
  };
  const version = await withBrokers(1, {}, async (nodes) => {
    for (const design of ["classic", "retrying"] as const) note(await killedAtEveryStep(nodes, design));
    note(["classic: broker killed after the deletion", await brokerKilled(nodes, "classic")]);
    note(["retrying: broker killed in the first pass", await brokerKilled(nodes, "retrying", 5)]);
    return nodes[0].version;
  });
  await withBrokers(3, {}, async (nodes) => {
    const designs = ["classic", "retrying", "quorum"] as const;
    const runs = designs.flatMap((design) => [true, false].map((pause) => undisturbed(nodes, design, { pause })));
    note(["three nodes: each design, with and without a pause", total(await Promise.all(runs))]);
    note(["three nodes, quorum: a node killed after the deletion", await brokerKilled(nodes, "quorum")]);
  });
  printTable(
    ["Move", "RabbitMQ", "Confirmed", "Lost", "Duplicated"],
    rows.map(([name, { confirmed, lost, duplicated }]) => [
      name,
      version,
      ...[confirmed, lost, duplicated].map(String),
    ]),
  );
  return rows.flatMap(([name, { lost, faults }]) =>
    [...(lost > 0 ? ["Messages were lost."] : []), ...faults].map((fault) => `${name}: ${fault}`),
  );
}
