// Files of saved messages, written and read a line at a time.

import { createReadStream } from "node:fs";
import { type FileHandle, open, rm, stat } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Fingerprints } from "../model/held/selection";
import { printable, quote } from "../model/util/text";
import type { AmqpMessage } from "./amqp/message";
import { fromLine, toPieces } from "./amqp/saved-format";
import { type MessageVisitor, type ScanResult, type ScanOptions, WINDOW, WINDOW_BYTES } from "./amqp/scan";
import { FileError, STANDARD_INPUT } from "./files";

/** Room for a 128 MiB body in base64. */
const LONGEST_LINE_MIB = 192;
const WRITE_SIZE = 2 ** 18;

export class SavedFile {
  private readonly waiting: Iterable<string>[] = [];
  /** The bytes that are known to be on the disk. */
  private size = 0;
  private written = Promise.resolve();

  private constructor(
    private readonly path: string,
    private readonly handle: FileHandle,
  ) {}

  /** Runs `work` with a new file that only its owner can read, or with none if there is no path. Work that stops early leaves no empty file. */
  static async use<T extends { stopped?: unknown }>(
    path: string | undefined,
    work: (file?: SavedFile) => Promise<T>,
  ): Promise<T> {
    if (path === undefined) return work();
    if (path === STANDARD_INPUT)
      throw new FileError("Messages are saved to a file, and not to standard output. Name one.");
    const handle = await open(path, "wx", 0o600).catch((error: NodeJS.ErrnoException) => {
      const cause = error.code === "EEXIST" ? "it exists, and may be the only copy of its messages" : error.message;
      throw new FileError(`Cannot save to ${quote(path)}: ${printable(cause)}. Name another file.`);
    });
    const file = new SavedFile(path, handle);
    let result: T | undefined;
    try {
      return (result = await work(file));
    } finally {
      await handle.close();
      if (file.size === 0 && (result === undefined || result.stopped !== undefined)) await SavedFile.remove(path);
    }
  }

  static remove(path: string): Promise<void> {
    return rm(path, { force: true });
  }

  /** Resolves once the message is on the disk. Messages that arrive together share one sync. */
  append(queue: string, message: AmqpMessage): Promise<void> {
    if (this.waiting.push(toPieces(queue, message)) === 1) this.written = this.written.then(() => this.write());
    return this.written;
  }

  private async write(): Promise<void> {
    await nextTurn();
    try {
      let added = 0;
      for (const text of joined(this.waiting.splice(0))) {
        const bytes = Buffer.from(text);
        await this.handle.appendFile(bytes);
        added += bytes.length;
      }
      await this.handle.datasync();
      this.size += added;
    } catch (error) {
      // These messages stay in their queue. A part of a line would have the whole file refused when it is read.
      await this.handle.truncate(this.size).catch(() => undefined);
      throw new FileError(`Cannot save to ${quote(this.path)}: ${printable((error as Error).message)}.`);
    }
  }
}

/** The lines, in stretches that are worth a write. */
function* joined(lines: Iterable<string>[]): Generator<string> {
  let text = "";
  for (const pieces of lines) {
    let length = 0;
    for (const piece of pieces) {
      length += piece.length;
      if (length > LONGEST_LINE_MIB * 2 ** 20)
        throw new Error(`a message is over the limit of ${LONGEST_LINE_MIB} MiB a line`);
      text += piece;
      if (text.length < WRITE_SIZE) continue;
      yield text;
      text = "";
    }
    text += "\n";
  }
  yield text;
}

async function* linesOf(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let partial = "";
  for await (const chunk of path === STANDARD_INPUT ? process.stdin : createReadStream(path)) {
    const [first, ...rest] = decoder.decode(chunk as Buffer, { stream: true }).split("\n");
    partial += first;
    if (partial.length > LONGEST_LINE_MIB * 2 ** 20) throw new Error(`The limit is ${LONGEST_LINE_MIB} MiB a line.`);
    for (const next of rest) {
      yield partial;
      partial = next;
    }
  }
  yield partial + decoder.decode();
}

/** Refuses a message that was saved from another queue, since the queue decides where a message belongs. */
async function* readSaved(path: string, queue: string): AsyncGenerator<AmqpMessage> {
  let number = 1;
  try {
    for await (const line of linesOf(path)) {
      if (line.trim() !== "") {
        const saved = fromLine(line.trim());
        if (saved.queue !== queue) throw new Error(`It was saved from ${quote(saved.queue)}, not ${quote(queue)}.`);
        yield saved.message;
      }
      number++;
    }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw new FileError(`${quote(path)} is not UTF-8. Save it as UTF-8.`);
    throw new FileError(`Cannot read ${quote(path)}${code ? "" : `, line ${number}`}: ${printable(message)}`);
  }
}

/** The messages of a file, or of standard input, for choosing them in their queue. */
export async function readChosen(path: string, queue: string): Promise<Fingerprints> {
  const chosen = new Fingerprints();
  for await (const message of readSaved(path, queue)) chosen.add(message);
  return chosen;
}

/** As `scanQueue`, except that the file stays as it is. All of it is checked before the first visit. */
export async function scanSaved(
  path: string,
  queue: string,
  visit: MessageVisitor,
  options: ScanOptions,
): Promise<ScanResult> {
  const { limit = Infinity, signal, onVisit } = options;
  const result = { depth: 0, visited: 0, chosen: 0, removed: 0 };
  // It is read twice, which a pipe does not allow.
  if (path === STANDARD_INPUT || (await stat(path).catch(() => undefined))?.isFile() === false)
    throw new FileError(`Cannot read ${quote(path)}: It is not a regular file.`);
  for (const messages = readSaved(path, queue); !(await messages.next()).done;) result.depth++;

  const removals: Promise<boolean>[] = [];
  let bytes = 0;
  async function settle(): Promise<void> {
    result.removed += (await Promise.all(removals.splice(0))).filter(Boolean).length;
    bytes = 0;
  }
  for await (const message of readSaved(path, queue)) {
    if (signal?.aborted || result.chosen >= limit) break;
    result.visited++;
    onVisit?.(result.visited, result.depth);
    const removal = visit(message);
    if (removal === false) continue;
    removals.push(new Promise((resolve, reject) => removal.then(resolve, reject)));
    bytes += message.body.length;
    if (result.chosen++ === 0 || removals.length >= WINDOW || bytes > WINDOW_BYTES) await settle();
  }
  await settle();
  return result;
}
