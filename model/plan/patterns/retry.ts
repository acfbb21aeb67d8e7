// Retry with no client code. The exchange that a message came back through is its attempt counter:
// a rejection after return i leads to wait i+1, and any other first rejection to wait 1.

import type { PlumbingNames, RetryArgs } from "../../declaration/arguments";
import { formatDuration, LONGEST_DURATION, parseDuration } from "../../util/duration";
import { marker } from "../../rabbitmq/roles";
import type { BindingTarget, Planner } from "../planner";
import { allOf } from "./bindings";
import { planWaitQueue } from "./queue";

export function retryDelays(planner: Planner, { delays = [], backoff }: RetryArgs = {}): number[] {
  if (backoff === undefined) return delays.map(parseDuration);

  const { factor = 2, attempts } = backoff;
  const first = parseDuration(backoff.first);
  const cap = backoff.cap === undefined ? Infinity : parseDuration(backoff.cap);
  const grown = Array.from({ length: attempts - 1 }, (_, step) => Math.min(cap, Math.round(first * factor ** step)));
  const here = planner.at("retry", "backoff");
  if (cap < first) here.at("cap").problem("The cap is shorter than the first delay. Raise it, or shorten first.");
  if (grown.every((delay) => delay <= LONGEST_DURATION)) return grown;
  here.problem('The last delay would be longer than "365d". Add a cap, or lower factor or attempts.');
  return [];
}

export function planRetry(
  planner: Planner,
  queue: string,
  names: Required<PlumbingNames>,
  delays: number[],
  end: BindingTarget,
): void {
  const rejected = { "x-last-death-reason": "rejected" };
  let route = { source: names.first, conditions: allOf(rejected) };

  for (const [index, delay] of delays.entries()) {
    const position = index + 1;
    const back = `${names.returnPrefix}.${position}`;
    planner.exchange(back, "fanout", marker("return", queue), { removal: "retain" });
    const wayBack = planner.bind(back, { kind: "queue", name: queue }, { removal: "retain" });

    const name = `${names.waitPrefix}.${position}.${formatDuration(delay)}`;
    const wait = planWaitQueue(planner, { name, role: "wait", serves: queue, delay, then: back, after: [wayBack] });
    planner.bind(route.source, wait, { removal: "delete", stableName: String(index) }, route.conditions);
    route = { source: names.retry, conditions: allOf({ "x-last-death-exchange": back, ...rejected }) };
  }
  if (delays.length > 0)
    planner.bind(route.source, end, { removal: "delete", stableName: String(delays.length) }, route.conditions);
}
