// `npm run bench [-- names]`: runs the benchmarks, or only those named.

import { cpus } from "node:os";
import { main } from "../dev/system";
import * as broker from "./broker";
import * as check from "./check";
import * as diff from "./diff";
import * as planning from "./planning";
import * as preview from "./preview";
import * as replay from "./replay";

const BENCHMARKS = { broker, preview, planning, check, diff, replay };

main(async () => {
  const chosen = process.argv.slice(2);
  const unknown = chosen.find((name) => !Object.hasOwn(BENCHMARKS, name));
  if (unknown !== undefined)
    throw new Error(`There is no benchmark "${unknown}". Choose from ${Object.keys(BENCHMARKS).join(", ")}.`);

  console.log(
    `${cpus().length} cores, ${cpus()[0]?.model}, Node ${process.version}. Medians, with ranges in brackets.\n`,
  );
  for (const [name, { run }] of Object.entries(BENCHMARKS))
    if (chosen.length === 0 || chosen.includes(name)) await run();
});
