// The frames of a message, as far as amqplib must not read or write them.

const METHOD_FRAME = 1;
const HEADER_FRAME = 2;
const BODY_FRAME = 3;
const FRAME_END = 0xce;
/** Type, channel and size. */
const FRAME_START = 7;
const FRAME_OVERHEAD = FRAME_START + 1;
/** Class, weight and body size. */
const HEADER_START = 12;
const BASIC_CLASS = 60;
const BASIC_PUBLISH = 40;
const BASIC_RETURN = 50;
const BASIC_DELIVER = 60;
const MANDATORY = 1;
const HIGH_WORD = 2 ** 32;

export interface OutgoingMessage {
  exchange: string;
  key: Buffer;
  /** As they go on the wire. */
  properties: Buffer;
  body: Buffer;
}

/** Properties cannot be split across frames. */
export const propertiesRoom = (frameMax: number): number => frameMax - FRAME_OVERHEAD - HEADER_START;

/** Where the frame at `start` ends, if it is whole and of this type. Otherwise 0. */
function frameEnd(bytes: Buffer, start: number, type: number): number {
  if (start + FRAME_START > bytes.length || bytes[start] !== type) return 0;
  const end = start + FRAME_START + bytes.readUInt32BE(start + 3);
  return bytes[end] === FRAME_END ? end : 0;
}

const readLong = (bytes: Buffer, at: number) => bytes.readUInt32BE(at) * HIGH_WORD + bytes.readUInt32BE(at + 4);
const afterShort = (bytes: Buffer, at: number) => at + 1 + bytes.readUInt8(at);

/** The header frame that `bytes` start with, if they do. */
export function readHeader(bytes: Buffer) {
  const end = frameEnd(bytes, 0, HEADER_FRAME);
  if (end === 0) return undefined;
  const [size, fields] = [readLong(bytes, FRAME_START + 4), bytes.subarray(FRAME_START + HEADER_START, end)];
  return { frame: { id: BASIC_CLASS, channel: bytes.readUInt16BE(1), size, fields }, rest: bytes.subarray(end + 1) };
}

/** The routing key of the basic.return, basic.deliver or basic.get-ok that `bytes` start with. */
export function readKey(bytes: Buffer): Buffer {
  const [id, first] = [bytes.readUInt16BE(FRAME_START + 2), FRAME_START + 4];
  const exchange =
    id === BASIC_RETURN ? afterShort(bytes, first + 2) : (id === BASIC_DELIVER ? afterShort(bytes, first) : first) + 9;
  const key = afterShort(bytes, exchange);
  return bytes.subarray(key + 1, afterShort(bytes, key));
}

/** Publishes as mandatory. */
export function writePublishes(messages: OutgoingMessage[], channel: number, frameMax: number): Buffer {
  const largestBody = frameMax - FRAME_OVERHEAD;
  const names = new Map<string, Buffer>();
  let total = 0;
  for (const { exchange, key, properties, body } of messages) {
    if (!names.has(exchange)) names.set(exchange, Buffer.from(exchange));
    total += 9 + (names.get(exchange)?.length ?? 0) + key.length + HEADER_START + properties.length + body.length;
    total += FRAME_OVERHEAD * (2 + Math.ceil(body.length / largestBody));
  }

  const bytes = Buffer.alloc(total);
  const view = new DataView(bytes.buffer, bytes.byteOffset, total);
  let next = 0;
  /** Lays out a frame, and returns where its payload goes. */
  function frame(type: number, size: number): number {
    const start = next + FRAME_START;
    bytes[next] = type;
    view.setUint16(next + 1, channel);
    view.setUint32(next + 3, size);
    bytes[start + size] = FRAME_END;
    next = start + size + 1;
    return start;
  }
  function short(text: Buffer, at: number): number {
    bytes[at] = text.length;
    bytes.set(text, at + 1);
    return at + 1 + text.length;
  }

  for (const { exchange, key, properties, body } of messages) {
    const name = names.get(exchange) as Buffer;
    const method = frame(METHOD_FRAME, 9 + name.length + key.length);
    view.setUint32(method, (BASIC_CLASS << 16) | BASIC_PUBLISH);
    bytes[short(key, short(name, method + 6))] = MANDATORY;

    const header = frame(HEADER_FRAME, HEADER_START + properties.length);
    view.setUint16(header, BASIC_CLASS);
    // The broker takes no body of 4 GiB, so the high word stays 0.
    view.setUint32(header + 8, body.length);
    bytes.set(properties, header + HEADER_START);

    for (let from = 0; from < body.length; from += largestBody) {
      const part = body.length > largestBody ? body.subarray(from, from + largestBody) : body;
      bytes.set(part, frame(BODY_FRAME, part.length));
    }
  }
  return bytes;
}
