// Reads the files that users give us.

import { closeSync, openSync, readSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { type ErrorCode, parseDocument } from "yaml";
import { printable, quote } from "../model/util/text";

const LARGEST_FILE_MIB = 64;

/** A file that cannot be used, with the reason. */
export class FileError extends Error {}

/** Stops at the limit, so that a pipe with no size is bounded too. */
function readBytes(file: string, limit: number): Buffer {
  const bytes = Buffer.allocUnsafeSlow(limit + 1);
  const descriptor = openSync(file, "r");
  try {
    let length = 0;
    for (let read = 1; read > 0 && length <= limit; length += read) {
      read = readSync(descriptor, bytes, length, bytes.length - length, null);
    }
    return bytes.subarray(0, length);
  } finally {
    closeSync(descriptor);
  }
}

export function readText(file: string, largestMib = LARGEST_FILE_MIB): string {
  const limit = largestMib * 2 ** 20;
  let bytes: Buffer;
  try {
    bytes = readBytes(file, limit);
  } catch (error) {
    throw new FileError(`Cannot read ${quote(file)}: ${printable((error as Error).message)}`);
  }
  if (bytes.length > limit) throw new FileError(`${quote(file)} is larger than the limit of ${largestMib} MiB.`);
  const text = legacyHookDecode(bytes);
  if (/[\0\uFFFD]/.test(text)) throw new FileError(`${quote(file)} is not Unicode text. Save it as UTF-8.`);
  return text;
}

const YAML_CAUSES: Partial<Record<ErrorCode, string>> = {
  DUPLICATE_KEY: "this key appears twice",
  TAB_AS_INDENT: "indent with spaces, not tabs",
  MULTIPLE_DOCS: "the file holds a second document",
};

/** Errors give the position and never the line itself, which may hold a password. */
export function parseYaml(file: string, text: string): unknown {
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), { merge: true });
  const [error] = document.errors;
  if (error !== undefined) {
    const cause =
      YAML_CAUSES[error.code] ?? "check the indentation, colons and quotes, and look for a non-breaking space";
    throw new FileError(`${quote(file)} is not valid YAML, at line ${error.linePos?.[0].line ?? 1}: ${cause}.`);
  }
  try {
    return document.toJS({ maxAliasCount: 100_000 });
  } catch {
    throw new FileError(`${quote(file)} has a YAML alias that is undefined, or that expands too far.`);
  }
}
