// The SDK sends the engine three debug lines for every resource, one request at a time, whether or not anyone reads them.
// Those are most of a large run's requests, and every warning waits behind them.

import * as pulumi from "@pulumi/pulumi";
import { cached } from "../../model/util/collections";

const GATHERING_TIME = 100;
const LEVELS = ["debug", "info", "warn", "error"] as const;
type Level = (typeof LEVELS)[number];
const original = { ...pulumi.log };

/** The lines that one run has yet to send. */
class HeldLines {
  users = 0;
  private readonly lines: string[] = [];
  private timer?: NodeJS.Timeout;

  add(line: string): void {
    if (this.lines.push(line) === 1) this.timer = setTimeout(() => void this.send(), GATHERING_TIME);
  }

  async send(): Promise<void> {
    clearTimeout(this.timer);
    if (this.lines.length > 0) await original.debug(this.lines.splice(0).join("\n"));
  }
}

// By engine, because the Automation API runs many programs in one process.
const heldLines = new Map<object | undefined, HeldLines>();

function joining(level: Level): (typeof original)[Level] {
  return (line, ...details) => {
    const held = heldLines.get(pulumi.runtime.getEngine());
    if (held && level === "debug" && details.length === 0) return Promise.resolve(held.add(line));
    void held?.send();
    return original[level](line, ...details);
  };
}

/** Until `work` ends, debug lines that follow each other go in one request. None is lost, and the order stays. */
export function withJoinedDebugLines<T>(work: Promise<T>): Promise<T> {
  const engine = pulumi.runtime.getEngine();
  if (engine === undefined) return work;
  if (heldLines.size === 0) for (const level of LEVELS) Reflect.set(pulumi.log, level, joining(level));
  const held = cached(heldLines, engine, () => new HeldLines());
  held.users++;
  return work.finally(() => {
    if (--held.users === 0) heldLines.delete(engine);
    if (heldLines.size === 0) for (const level of LEVELS) Reflect.set(pulumi.log, level, original[level]);
    return held.send();
  });
}
