// `npm run test:faults [-- names] [--seed N] [--sequences N]`: the long forms of tests/broker/faults.test.ts,
// tests/broker/migrate-traffic.test.ts and tests/engine/random-edits.test.ts, and a partition.

import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { compilePackage } from "../dev/compile";
import { main, say } from "../dev/system";
import { withBrokers } from "./brokers";
import { printReports } from "./edits/report";
import { runSequence, type SequenceReport } from "./edits/sequence";
import { controlLost, countWithControls, type Fault, NODE_LOSS, PARTITION, TWO_KILLS } from "./fault-run";
import { chosenParts, printTable } from "./measure";
import { countMoves } from "./move-faults";

const MESSAGES = 20_000;
const SEQUENCES = 10;
const EDITS_IN_A_SEQUENCE = 20;

/** Each part returns what went wrong. */
async function countUnder(fault: Fault): Promise<string[]> {
  say(`Counting ${MESSAGES} messages for each design: ${fault.name}.`);
  const outcomes = await countWithControls(fault, MESSAGES);
  if (!controlLost(outcomes)) say(`${fault.name}: no control lost a message, so these runs do not tell them apart.`);
  printTable(
    ["Fault", "RabbitMQ", "Design", "Dead-lettering", "Confirmed", "Lost", "Unexpected", "Duplicated"],
    outcomes.map(({ version, design, isPromised, confirmed, lost, unexpected, duplicated }) => [
      ...[fault.name, version, design, isPromised ? "at-least-once" : "default"],
      ...[confirmed, lost, unexpected, duplicated].map(String),
    ]),
  );
  return outcomes
    .filter(({ isPromised, lost, unexpected }) => isPromised && lost + unexpected > 0)
    .map(({ design }) => `${fault.name}: ${design} lost or invented messages.`);
}

function editAtRandom(firstSeed: number, sequences: number): Promise<string[]> {
  return withBrokers(1, {}, async ([broker]) => {
    const compiled = await compilePackage(broker.folder);
    const reports: SequenceReport[] = [];
    for (let seed = firstSeed; seed < firstSeed + sequences; seed++) {
      say(`Making ${EDITS_IN_A_SEQUENCE} edits with the seed ${seed}.`);
      const report = await runSequence({ broker, compiled, seed, edits: EDITS_IN_A_SEQUENCE, onRun: say });
      if (report.failure !== undefined) say(report.failure);
      reports.push(report);
    }
    printReports(broker.version, reports);
    return reports
      .filter(({ failure }) => failure !== undefined)
      .map(({ seed }) => `Edits failed. To repeat them: npm run test:faults -- edits --seed ${seed} --sequences 1`);
  });
}

function wholeNumber(option: string, text: string): number {
  if (!/^[1-9][0-9]{0,14}$/.test(text)) throw new Error(`--${option} is "${text}". Give a whole number from 1.`);
  return Number(text);
}

main(async () => {
  const { values, positionals } = parseArgs({
    options: {
      seed: { type: "string", default: String(randomInt(1, 1_000_000)) },
      sequences: { type: "string", default: String(SEQUENCES) },
    },
    allowPositionals: true,
  });
  const [seed, sequences] = [wholeNumber("seed", values.seed), wholeNumber("sequences", values.sequences)];
  const parts = {
    kills: () => countUnder(TWO_KILLS),
    "node-loss": () => countUnder(NODE_LOSS),
    partition: () => countUnder(PARTITION),
    moves: countMoves,
    edits: () => editAtRandom(seed, sequences),
  };

  const failures: string[] = [];
  for (const run of chosenParts(parts, positionals)) failures.push(...(await run()));
  if (failures.length > 0) throw new Error(failures.join("\n"));
});
