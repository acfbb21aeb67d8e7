// Which test files run on which broker, and what each needs installed.

import { basename } from "node:path";
import { seriesOf, TESTED_SERIES } from "../model/rabbitmq/capabilities";
import { findDocker } from "./find-docker";
import { findNewestNode } from "./find-node";
import { findPrometheus } from "./find-prometheus";
import { findPulumi } from "./find-pulumi";
import { findPython } from "./find-python";
import { findDefaultRabbitmq, findRabbitmq, type Series } from "./find-rabbitmq";
import { memoized, unlessUnavailable } from "./system";

/** The slowest come first, so that the run does not end with one core idle. */
export const FOLDERS = ["tests/docker", "tests/engine", "tests/broker", "tests/unit"];

/** The files of tests/broker that run on the older brokers too, and what differs there. */
export const BY_RELEASE = {
  acceptance: "which keys, arguments and patterns are refused",
  alerts: "which metrics there are",
  check: "the default delivery limit, and what a finding's example meets",
  live: "what the management API lists",
  losses: "the default delivery limit",
  migrate: "cancelled consumers, and the counts of a quorum queue",
  "migrate-bystanders": "shovels and federation",
  "parking-policy": "which keys a policy may have",
  "peek-discard": "the order after a requeue",
  priorities: "priorities in quorum queues",
  redelivery: "the delayed-message plugin",
  replay: "which headers of a dead letter are trusted",
  retry: "what counts as a delivery",
  status: "which statistics there are",
  trace: "routing",
  "true-counts": "AMQP 1.0, and requeueing",
};
/** These take several times as long as the others, and so start first. */
const LONGEST = /\/(plain-|frameworks|changes|upgrade|gone|runs)/;
const ON_NEWEST_TOOLS = "tests/engine/releases.test.ts";

export interface Job {
  files: string[];
  title: string;
  /** Installs what the files need. Gives the series to run them on, and any command to run them within. */
  prepare(): Promise<{ series?: Series; within?: string[] }>;
}

/** The unit tests need nothing, so the installs begin only with `others`. */
export function planJobs(files: string[]): { unit?: Job; others: () => Promise<Job[]> } {
  const [docker = [], engine = [], broker = []] = FOLDERS.map((folder) =>
    files.filter((file) => file.startsWith(folder)),
  );
  const unit = files.filter((file) => ![docker, engine, broker].flat().includes(file));
  return {
    unit: unit.length > 0 ? { files: unit, title: "tests/unit", prepare: () => Promise.resolve({}) } : undefined,
    others: async () => (unit.length < files.length ? jobsOnBrokers(docker, engine, broker) : []),
  };
}

async function jobsOnBrokers(docker: string[], engine: string[], broker: string[]): Promise<Job[]> {
  const pulumi = docker.length + engine.length > 0 ? findPulumi() : Promise.resolve();
  // A failure is reported by the jobs that wait for it.
  pulumi.catch(() => undefined);
  // Before any broker, because both can need apt's lock.
  await Promise.all([findPrometheus(), findPython()]);
  const { version } = await findDefaultRabbitmq();
  const first = TESTED_SERIES.find((series) => series === seriesOf(version));
  const { RABBITMQ_TOPOLOGY_SERIES, RABBITMQ_TOPOLOGY_SERVER_BIN } = process.env;
  const isChosen = Boolean(RABBITMQ_TOPOLOGY_SERIES || RABBITMQ_TOPOLOGY_SERVER_BIN);
  const others = isChosen ? [] : TESTED_SERIES.filter((series) => series !== first).reverse();

  // Any file may start a broker of another series, and two processes must not install one at once.
  const brokers = Promise.allSettled(others.map((series) => findRabbitmq(series)));
  const newest = memoized(() =>
    pulumi.then(() => Promise.all([findPulumi("newest"), findNewestNode().catch(unlessUnavailable)])),
  );
  const job = (file: string, series: Series | undefined, needs: () => Promise<unknown>): Job => ({
    files: [file],
    title: `${file} on ${series ?? seriesOf(version)}`,
    async prepare() {
      await Promise.all([brokers, needs()]);
      return { series, within: docker.includes(file) ? await findDocker() : [] };
    },
  });
  const inOrder = engine.toSorted((a, b) => Number(LONGEST.test(b)) - Number(LONGEST.test(a)));
  const byRelease = broker.filter((file) => basename(file, ".test.ts") in BY_RELEASE);
  return [
    ...[...docker, ...inOrder].map((file) => job(file, first, file === ON_NEWEST_TOOLS ? newest : () => pulumi)),
    ...broker.map((file) => job(file, first, () => brokers)),
    ...others.flatMap((series) => byRelease.map((file) => job(file, series, () => findRabbitmq(series)))),
  ];
}
