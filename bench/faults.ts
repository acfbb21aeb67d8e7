// `npm run test:faults`: the long form of tests/broker/faults.test.ts.

import { main, say } from "../dev/system";
import { controlLost, countWithControls, NODE_LOSS, TWO_KILLS } from "./fault-run";
import { printTable } from "./measure";

const MESSAGES = 20_000;

main(async () => {
  const rows: string[][] = [];
  const failures: string[] = [];
  for (const fault of [TWO_KILLS, NODE_LOSS]) {
    say(`Counting ${MESSAGES} messages for each design: ${fault.name}.`);
    const outcomes = await countWithControls(fault, MESSAGES);
    for (const { design, control, confirmed, lost, unexpected, duplicated } of outcomes) {
      const counts = [confirmed, lost, unexpected, duplicated].map(String);
      rows.push([fault.name, design, control ? "default" : "at-least-once", ...counts]);
      if (!control && lost + unexpected > 0) failures.push(`${fault.name}: ${design} lost or invented messages.`);
    }
    if (!controlLost(outcomes)) say(`${fault.name}: no control lost a message, so these runs do not tell them apart.`);
  }
  printTable(["Fault", "Design", "Dead-lettering", "Confirmed", "Lost", "Unexpected", "Duplicated"], rows);
  if (failures.length > 0) throw new Error(failures.join("\n"));
});
