// Which release of RabbitMQ can start on the data of which.

import { compareVersions, seriesOf } from "./capabilities";

/** The series that an upgrade cannot pass over, oldest first. 4.0 and 4.1 are not: 4.2 opens the data of 3.13. */
const STOPS = ["3.9", "3.10", "3.11", "3.12", "3.13", "4.2", "4.3"];

/** The series that must each run on the data, in order, on the way from one version to another. */
export function stopsBetween(from: string, to: string): string[] {
  return STOPS.filter((stop) => compareVersions(seriesOf(from), stop) < 0 && compareVersions(stop, seriesOf(to)) < 0);
}

/** A patch release can add a feature flag too. A version with no patch number is the latest of its series. */
export function isDowngrade(from: string, to: string): boolean {
  return compareVersions(to === seriesOf(to) ? seriesOf(from) : from, to) > 0;
}
