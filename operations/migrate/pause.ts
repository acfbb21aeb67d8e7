// Closes a vhost to all but the command itself. Nothing else stops a publisher that is connected.

import { setTimeout as sleep } from "node:timers/promises";
import { createObject, deleteQueue } from "../../client/changes";
import {
  closeConnection,
  limitRequest,
  liveConnections,
  readConnectionLimit,
  setConnectionLimit,
} from "../../client/connections";
import type { Management } from "../../client/management";
import { PAUSE_QUEUE, pauseQueue } from "../../model/rabbitmq/moves";
import { without } from "../../model/util/collections";
import { type MoveContext, pauseOverrun } from "./transfer";
import { MoveStopped } from "./types";

/** A connection that was past the check as the limit came is listed by then. */
const BETWEEN_LISTINGS = 150;

export class Pause {
  /** `limit` is the vhost's own. */
  constructor(
    private readonly management: Management,
    private readonly vhost: string,
    private readonly limit: number | undefined,
  ) {}

  get reopenCommand(): string[] {
    return limitRequest(this.management, this.vhost, this.limit);
  }

  /**
   * Before `close`, so that a run that is killed leaves the limit to put back. The record is a quorum queue: the broker
   * makes none while it writes a large backlog's log out, and those seconds must not fall in the pause.
   */
  async record(): Promise<void> {
    await createObject(this.management, this.vhost, { kind: "queue", object: pauseQueue(this.limit) });
  }

  /** Lets nobody in, and closes every connection but those `spared`. */
  async close(spared: string[], context: MoveContext): Promise<void> {
    const { management, vhost } = this;
    await setConnectionLimit(management, vhost, 0);
    const told = new Set<string>();
    for (let empty = 0; empty < 2;) {
      const others = without(await liveConnections(management, vhost), spared);
      await Promise.all(without(others, told).map((name) => closeConnection(management, name)));
      for (const name of others) told.add(name);
      empty = others.length === 0 ? empty + 1 : 0;
      const stop = context.signal?.aborted ? ({ code: "aborted" } as const) : pauseOverrun(context);
      if (stop) throw new MoveStopped(stop);
      if (empty < 2) await sleep(others.length === 0 ? BETWEEN_LISTINGS : BETWEEN_LISTINGS / 5);
    }
  }

  /** A limit that someone has set since is theirs. */
  async reopen(): Promise<void> {
    const { management, vhost } = this;
    if ((await readConnectionLimit(management, vhost)) === 0) await setConnectionLimit(management, vhost, this.limit);
    await deleteQueue(management, vhost, PAUSE_QUEUE);
  }
}
