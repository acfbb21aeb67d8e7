// The terminal while messages are being read: a progress bar, and a Ctrl-C that waits.

import { SingleBar } from "cli-progress";
import type { ScanProgress } from "../operations/held-queue";

const REDRAW_INTERVAL = 100;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

export class ScanTerminal {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  /** It draws only on a terminal. */
  private readonly bar = new SingleBar({
    format: "{bar} {value}/{total}, {eta_formatted} left",
    clearOnComplete: true,
    linewrap: true,
  });
  private timer?: NodeJS.Timeout;
  private latest = { done: 0, total: 0 };

  /** Until the first message nothing is in flight, so Ctrl-C ends the process at once. */
  readonly onProgress = (progress: ScanProgress): void => {
    this.latest = progress;
    if (this.timer !== undefined) return;
    this.listen();
    this.bar.start(progress.total, 0);
    this.timer = setInterval(() => {
      this.bar.setTotal(this.latest.total);
      this.bar.update(this.latest.done);
    }, REDRAW_INTERVAL);
  };

  /** Makes room for a line, until there is more progress. */
  clearBar(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.bar.stop();
  }

  /** Gives the terminal back, until there is more progress. */
  release(): void {
    this.stopListening();
    this.clearBar();
  }

  private listen(): void {
    this.stopListening();
    if (!this.signal.aborted) for (const name of SIGNALS) process.on(name, this.interrupt);
  }

  /** The first Ctrl-C lets what is in flight settle, so that it leaves no duplicates. A second ends the process. */
  private readonly interrupt = (): void => {
    this.stopListening();
    this.controller.abort();
  };

  private stopListening(): void {
    for (const name of SIGNALS) process.off(name, this.interrupt);
  }
}
