/** With fewer messages in flight than this, waiting would only slow them. */
const BUSY = 32;
const GATHERING_TIME = 2;

/** Puts a write off for a moment while many messages are in flight, since fewer and larger writes cost both sides less. */
export function gather(inFlight: number, write: () => void): void {
  if (inFlight < BUSY) setImmediate(write);
  else setTimeout(write, GATHERING_TIME);
}
