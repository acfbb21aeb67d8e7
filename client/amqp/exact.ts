// The only code that reaches into amqplib. Its codec rounds and retypes header values, so on our own connections
// the properties bypass it in both directions. Handshake, channels, heartbeats and confirms remain amqplib's.

import type { Socket } from "node:net";
import type { ChannelModel, ConfirmChannel, Message as Decoded } from "amqplib";
import { AmqpMessage, splitProperties } from "./message";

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
const MANDATORY = 1;

interface Frame {
  id?: number;
  channel: number;
  size?: number;
  fields?: { routingKey?: string; keyBytes?: Buffer } | Buffer;
}

interface ConnectionInternals {
  stream: Socket;
  frameMax: number;
  channelMax: number;
  sentSinceLastCheck: boolean;
  unparsed: { bytes: Buffer; keepOnly(rest: Buffer): void };
  channels: { buffer: { write(bytes: Buffer): void } }[];
  recvFrame(): Frame | false;
}

interface ChannelInternals {
  ch: number;
  connection: ConnectionInternals;
  pushConfirmCallback(callback: (error: Error | null) => void): void;
}

export interface OutgoingMessage {
  exchange: string;
  key: Buffer;
  /** As they go on the wire. */
  properties: Buffer;
  body: Buffer;
}

const internals = (model: ChannelModel) => model.connection as unknown as ConnectionInternals;

/** Where the exchange's name starts in basic.return, basic.deliver and basic.get-ok. The routing key follows it. */
function exchangeOffset(method: Buffer): number {
  const id = method.readUInt16BE(2);
  if (id === 50) return 7 + method.readUInt8(6);
  return id === 60 ? 14 + method.readUInt8(4) : 13;
}

/** From here on, read this connection's messages with `exactMessage`. */
export function keepBytesExact(model: ChannelModel): void {
  const connection = internals(model);
  const { unparsed } = connection;
  if (typeof connection.recvFrame !== "function" || typeof unparsed?.keepOnly !== "function") {
    throw new Error("This version of amqplib cannot keep messages exact. Install the one that package.json names.");
  }
  const decode = connection.recvFrame.bind(connection);
  connection.recvFrame = () => {
    const { bytes } = unparsed;
    const end = bytes.length < FRAME_START ? Infinity : FRAME_START + bytes.readUInt32BE(3);
    // amqplib reads more from the socket, and calls back here.
    if (bytes.length <= end) return decode();

    if (bytes[0] === HEADER_FRAME && bytes[end] === FRAME_END) {
      unparsed.keepOnly(bytes.subarray(end + 1));
      const size = Number(bytes.readBigUInt64BE(FRAME_START + 4));
      const fields = bytes.subarray(FRAME_START + HEADER_START, end);
      return { id: BASIC_CLASS, channel: bytes.readUInt16BE(1), size, fields };
    }
    const frame = decode();
    if (frame && frame.fields && "routingKey" in frame.fields) {
      const method = bytes.subarray(FRAME_START, end);
      const exchange = exchangeOffset(method);
      const key = exchange + 1 + method.readUInt8(exchange);
      frame.fields.keyBytes = method.subarray(key + 1, key + 1 + method.readUInt8(key));
    }
    return frame;
  };
}

export function exactMessage({ fields, properties, content }: Decoded): AmqpMessage {
  const { keyBytes } = fields as unknown as { keyBytes: Buffer };
  const wire = properties as unknown as Buffer;
  return new AmqpMessage(fields.exchange, keyBytes, splitProperties(wire), content, wire);
}

export function channelLimit(model: ChannelModel): number {
  return internals(model).channelMax;
}

/** Properties cannot be split across frames. */
export function largestProperties(model: ChannelModel): number {
  return internals(model).frameMax - FRAME_OVERHEAD - HEADER_START;
}

/** Publishes as mandatory, in one write. `settled` gets each message's confirm. */
export function publishExact<T extends OutgoingMessage>(
  confirmChannel: ConfirmChannel,
  messages: T[],
  settled: (message: T, error: Error | null) => void,
): void {
  const channel = confirmChannel as unknown as ChannelInternals;
  const { connection } = channel;
  const largestBody = connection.frameMax - FRAME_OVERHEAD;
  const methodSize = ({ exchange, key }: OutgoingMessage) => 9 + Buffer.byteLength(exchange) + key.length;
  const sizeOf = (message: OutgoingMessage) =>
    methodSize(message) +
    (HEADER_START + message.properties.length + message.body.length) +
    FRAME_OVERHEAD * (2 + Math.ceil(message.body.length / largestBody));

  const bytes = Buffer.alloc(messages.reduce((total, message) => total + sizeOf(message), 0));
  let next = 0;
  /** Lays out a frame, and returns where its payload goes. */
  function frame(type: number, size: number): number {
    const start = bytes.writeUInt32BE(size, bytes.writeUInt16BE(channel.ch, bytes.writeUInt8(type, next)));
    next = bytes.writeUInt8(FRAME_END, start + size);
    return start;
  }

  for (const message of messages) {
    const { exchange, key, properties, body } = message;
    let at = frame(METHOD_FRAME, methodSize(message));
    at = bytes.writeUInt16BE(BASIC_PUBLISH, bytes.writeUInt16BE(BASIC_CLASS, at)) + 2;
    at = bytes.writeUInt8(Buffer.byteLength(exchange), at);
    at = bytes.writeUInt8(key.length, at + bytes.write(exchange, at));
    bytes.writeUInt8(MANDATORY, at + key.copy(bytes, at));

    at = bytes.writeUInt16BE(BASIC_CLASS, frame(HEADER_FRAME, HEADER_START + properties.length)) + 2;
    properties.copy(bytes, bytes.writeBigUInt64BE(BigInt(body.length), at));

    for (let from = 0; from < body.length; from += largestBody) {
      const to = Math.min(body.length, from + largestBody);
      body.copy(bytes, frame(BODY_FRAME, to - from), from, to);
    }
    channel.pushConfirmCallback((error) => settled(message, error));
  }
  connection.sentSinceLastCheck = true;
  connection.channels[channel.ch]?.buffer.write(bytes);
}

/** A broker that has stopped reading never finishes the closing handshake, and the socket would keep us running. */
export function dropSocket(model: ChannelModel): void {
  internals(model).stream.destroy(new Error("The connection was dropped."));
}
