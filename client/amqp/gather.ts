/** With fewer messages in flight than this, waiting would only slow them. */
const BUSY = 32;
const GATHERING_TIME = 2;

const neverSet = new Int32Array(new SharedArrayBuffer(4));
const writes: (() => void)[] = [];
let isBusy = false;

/** It blocks, since a timer would leave the sockets being read, a few messages at a time. */
const rest = () => Atomics.wait(neverSet, 0, 0, GATHERING_TIME);

function writeAll(): void {
  for (const write of writes.splice(0)) write();
  // Not at once, so that the last turn's writes have left amqplib's buffers.
  if (isBusy) setImmediate(rest);
  isBusy = false;
}

/** Writes soon, and then rests while many messages are in flight: fewer, larger reads and writes cost both sides less. */
export function gather(inFlight: number, write: () => void): void {
  isBusy ||= inFlight >= BUSY;
  if (writes.push(write) === 1) setImmediate(writeAll);
}
