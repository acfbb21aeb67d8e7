// Moves messages to their destinations. A message leaves its queue only after another queue has confirmed it.

import { setTimeout as sleep } from "node:timers/promises";
import { Tally } from "../model/held/tally";
import type { Destination, Destinations, Obstacle } from "../model/held/destinations";
import { joinTable, tagged } from "../client/amqp/field-table";
import type { AmqpMessage } from "../client/amqp/message";
import type { Publisher } from "../client/amqp/publisher";

/** Why a message that was chosen is still in its queue. */
export type StayReason =
  | Obstacle
  | { code: "too-large" }
  /** One of `queues` refused it, and the others may have a copy. */
  | { code: "partly-refused"; queues: string[] };

export interface SentGroup {
  exchange: string;
  queues: string[];
}

/** Spaces turns evenly, in the order that they were asked for, and never bursts to make up for a pause. */
function pacer(perSecond: number, signal: AbortSignal): () => Promise<void> {
  // Timers are coarse, so a turn may make up this many milliseconds.
  const slack = 20;
  let due = -Infinity;
  let turn = Promise.resolve();
  return () =>
    (turn = turn.then(async () => {
      const now = performance.now();
      due = due === -Infinity ? now : Math.max(due + 1000 / perSecond, now - slack);
      if (due > now) await sleep(due - now, undefined, { signal }).catch(() => undefined);
    }));
}

export class Mover {
  readonly sent = new Tally<SentGroup>();
  readonly stayed = new Tally<{ reason: StayReason }>();
  private lastAlone = Promise.resolve(false);
  private readonly nextTurn?: () => Promise<void>;

  /** With no publisher it only counts what would happen. */
  constructor(
    private readonly destinations: Destinations,
    private readonly publisher: Publisher | undefined,
    private readonly signal: AbortSignal,
    rate: number,
  ) {
    if (rate < Infinity) this.nextTurn = pacer(rate, signal);
  }

  /** False if the message stays. Otherwise it is on its way, and the promise says whether it arrived. */
  move(message: AmqpMessage): false | Promise<boolean> {
    const destination = this.destinations.of(message);
    if ("stays" in destination) return this.stay(destination.stays);
    const { publisher } = this;
    if (publisher === undefined) {
      this.arrived(destination);
      return Promise.resolve(false);
    }
    if (!destination.canSplit) return this.publish(publisher, message, destination);
    // One at a time, since each that is in flight when a queue fills would be copied to its siblings.
    return (this.lastAlone = this.lastAlone.then(() => this.publish(publisher, message, destination)));
  }

  private async publish(publisher: Publisher, message: AmqpMessage, destination: Destination): Promise<boolean> {
    if (this.nextTurn !== undefined) await this.nextTurn();
    if (this.signal.aborted) return false;
    const { exchange, key, blindKey, removed } = destination;
    const blind =
      blindKey === undefined
        ? undefined
        : joinTable([{ name: Buffer.from("BCC"), value: tagged("A", tagged("S", Buffer.from(blindKey))) }]);
    const outcome = await publisher.send({
      exchange,
      key: key === undefined ? message.keyBytes : Buffer.from(key),
      properties: message.propertiesWith(removed, blind),
      body: message.body,
    });
    if (outcome === "too-large") return this.stay({ code: "too-large" });
    if (outcome === "stopped" && destination.canSplit) {
      return this.stay({ code: "partly-refused", queues: destination.queues });
    }
    return outcome === "sent" && this.arrived(destination);
  }

  private arrived({ exchange, queues }: Destination): true {
    this.sent.add([exchange, ...queues].join("\n"), () => ({ exchange, queues }));
    return true;
  }

  private stay(reason: StayReason): false {
    this.stayed.add(JSON.stringify(reason), () => ({ reason }));
    return false;
  }
}
