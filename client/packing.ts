// JSON, made small for the state.

import { deflateSync, inflateSync } from "node:zlib";

export const pack = (value: unknown): string => deflateSync(JSON.stringify(value)).toString("base64");
export const unpack = (text: string): unknown => JSON.parse(inflateSync(Buffer.from(text, "base64")).toString());
