// The SDK sends the engine three debug lines for every resource, one request at a time, whether or not anyone reads them.
// Those are most of a large run's requests, and every warning waits behind them.

import * as pulumi from "@pulumi/pulumi";
import { type LogRequest, LogSeverity } from "@pulumi/pulumi/proto/engine_pb";

const GATHERING_TIME = 100;

interface Engine {
  log(request: LogRequest, done: () => void): unknown;
}

/** Takes the place of an engine's `log`. With no users it passes each request on as it is. */
class Joiner {
  users = 0;
  private readonly original: Engine["log"];
  private held?: { request: LogRequest; timer: NodeJS.Timeout };
  private sent = Promise.resolve();

  constructor(engine: Engine) {
    this.original = engine.log.bind(engine);
    engine.log = (request, done) => this.log(request, done);
  }

  /** Resolves once the engine has every line so far. */
  flush(): Promise<void> {
    const { held } = this;
    this.held = undefined;
    clearTimeout(held?.timer);
    return held ? this.send(held.request) : this.sent;
  }

  private log(request: LogRequest, done: () => void): void {
    const isPlainDebug = request.getSeverity() === LogSeverity.DEBUG && !request.getUrn() && !request.getStreamid();
    if (this.users === 0 || !isPlainDebug) {
      void this.flush();
      return void this.send(request).then(done, done);
    }
    if (this.held) this.held.request.setMessage(`${this.held.request.getMessage()}\n${request.getMessage()}`);
    else this.held = { request, timer: setTimeout(() => void this.flush(), GATHERING_TIME) };
    done();
  }

  private send(request: LogRequest): Promise<void> {
    return (this.sent = this.sent.then(() => new Promise((resolve) => this.original(request, () => resolve()))));
  }
}

const joiners = new WeakMap<Engine, Joiner>();

/** Until `work` ends, debug lines that follow each other go in one request. None is lost, and the order stays. */
export function withJoinedDebugLines<T>(work: Promise<T>): Promise<T> {
  const engine: Engine | undefined = pulumi.runtime.getEngine();
  if (engine === undefined) return work;
  const joiner = joiners.get(engine) ?? new Joiner(engine);
  joiners.set(engine, joiner);
  joiner.users++;
  return work.finally(() => (joiner.users--, joiner.flush()));
}
