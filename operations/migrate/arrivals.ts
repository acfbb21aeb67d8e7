// Watches a queue during the pause. With its bindings gone and the vhost closed nothing new should come. If something
// does, more may come while the queue is missing.

import { type Ending, type Objection, whenNoneReady } from "./transfer";

/** What was published just before the last connection closed has arrived by then. */
const SETTLING_TIME = 300;
const WATCHING_TIME = 500;

export function watchArrivals(pausedAt: number, isEmpty: Ending): { objectionTo: Objection; hasEnded: Ending } {
  let wasEmpty = false;
  let quietUntil = pausedAt + SETTLING_TIME + WATCHING_TIME;
  return {
    objectionTo(message, isRedelivered) {
      if (isRedelivered || message.exchange !== "") return undefined;
      // Until the queue has been empty, it may be from before the pause.
      quietUntil = Math.max(quietUntil, Date.now() + WATCHING_TIME);
      return wasEmpty ? { code: "arrived" } : undefined;
    },
    async hasEnded(pump) {
      wasEmpty ||= Date.now() > pausedAt + SETTLING_TIME && (await whenNoneReady(pump));
      // `isEmpty` is asked throughout, since it goes by the counts that it has seen.
      return (await isEmpty(pump)) && Date.now() > quietUntil;
    },
  };
}
