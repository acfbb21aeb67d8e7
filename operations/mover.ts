// Moves messages to their destinations. A message leaves its queue only after another queue has confirmed it.

import { setTimeout as sleep } from "node:timers/promises";
import { Tally } from "../model/held/tally";
import type { Destination, Destinations, Obstacle } from "../model/held/destinations";
import type { AmqpMessage } from "../client/amqp/message";
import type { Publisher, PublishOutcome } from "../client/amqp/publisher";
import type { Stamp } from "../client/amqp/stamp";
import type { Room } from "./room";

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

export interface Sending {
  publisher: Publisher;
  stamp: Stamp;
  room: Room;
  signal: AbortSignal;
  /** Messages a second. */
  rate: number;
}

export class Mover {
  readonly sent = new Tally<SentGroup>();
  readonly stayed = new Tally<{ reason: StayReason }>();
  /** How many a destination has confirmed. */
  confirmed = 0;
  private lastAlone = Promise.resolve(false);
  private readonly nextTurn?: () => Promise<void>;

  /** With no `sending` it only counts what would happen. */
  constructor(
    private readonly destinations: Destinations,
    private readonly sending?: Sending,
  ) {
    if (sending && sending.rate < Infinity) this.nextTurn = pacer(sending.rate, sending.signal);
  }

  /** False if the message stays. Otherwise it is on its way, and the promise says whether it arrived. */
  move(message: AmqpMessage): false | Promise<boolean> {
    const destination = this.destinations.of(message);
    if ("stays" in destination) return this.stay(destination.stays);
    const { sending } = this;
    if (sending === undefined) {
      this.arrived(destination);
      return Promise.resolve(false);
    }
    if (destination.bounded.length > 0) {
      // One at a time, since each that is in flight when a queue fills would be copied to its siblings.
      return (this.lastAlone = this.lastAlone.then(() => this.publishInTurn(sending, message, destination)));
    }
    return this.nextTurn
      ? this.publishInTurn(sending, message, destination)
      : this.publish(sending, message, destination);
  }

  private async publishInTurn(sending: Sending, message: AmqpMessage, destination: Destination): Promise<boolean> {
    await this.nextTurn?.();
    const { room, stamp, signal } = sending;
    const size = () =>
      message.propertiesWith(destination.removed, stamp.headersFor(message)).length + message.body.length;
    const hasRoom =
      destination.bounded.length === 0 || (!signal.aborted && (await room.take(destination.bounded, size())));
    return hasRoom && this.publish(sending, message, destination);
  }

  private publish(
    { publisher, stamp, signal }: Sending,
    message: AmqpMessage,
    destination: Destination,
  ): Promise<boolean> {
    if (signal.aborted) return Promise.resolve(false);
    const { exchange, key, blindKey, removed } = destination;
    return publisher
      .send({
        exchange,
        key: key === undefined ? message.keyBytes : Buffer.from(key),
        properties: message.propertiesWith(removed, stamp.headersFor(message, blindKey)),
        body: message.body,
      })
      .then((outcome) => this.settled(outcome, destination));
  }

  private settled(outcome: PublishOutcome, destination: Destination): boolean {
    const { bounded, queues } = destination;
    if (outcome === "too-large") return this.stay({ code: "too-large" });
    if (outcome === "stopped" && bounded.length > 0) return this.stay({ code: "partly-refused", queues });
    return outcome === "sent" && this.arrived(destination);
  }

  private arrived({ exchange, queues }: Destination): true {
    this.confirmed++;
    this.sent.add(`${exchange}\n${queues.join("\n")}`, () => ({ exchange, queues }));
    return true;
  }

  private stay(reason: StayReason): false {
    this.stayed.add(JSON.stringify(reason), () => ({ reason }));
    return false;
  }
}
