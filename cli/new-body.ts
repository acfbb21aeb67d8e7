// The body that `mend` gives a message: from a file, from standard input, or from the user's editor.

import { isUtf8 } from "node:buffer";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { decodeText, parseJson, readFileBytes, readStandardInput, STANDARD_INPUT } from "../client/files";
import { decodedBody, isLabelledJson, jsonOf } from "../model/held/body";
import type { HeldMessage } from "../model/held/held-message";
import { quote } from "../model/util/text";
import { indented } from "./message-view";
import { BODY_FAULTS } from "./wording/counts";

/** RabbitMQ's default for the largest message, up to 3.13. */
const LARGEST_BODY_MIB = 128;

const expectsJson = (message: HeldMessage) => isLabelledJson(message) || /^\s*[{[]/.test(jsonText(message) ?? "");

function jsonText(message: HeldMessage): string | undefined {
  const json = jsonOf(message);
  return typeof json === "string" ? undefined : json.text;
}

export interface NewBody {
  file: string;
  bytes: Buffer;
}

function newBodyOf(file: string, bytes: Buffer): NewBody {
  if (bytes.length === 0) throw new Error(`${quote(file)} is empty, so nothing was sent.`);
  return { file, bytes };
}

export const bodyInFile = (file: string): NewBody => newBodyOf(file, readFileBytes(file, LARGEST_BODY_MIB));

export async function readNewBody(file: string): Promise<NewBody> {
  return file === STANDARD_INPUT
    ? newBodyOf("standard input", await readStandardInput(LARGEST_BODY_MIB))
    : bodyInFile(file);
}

/** JSON is sent as UTF-8 however it was saved, and only if it is valid. Anything else is sent byte for byte. */
export function bodyFor(message: HeldMessage, { file, bytes }: NewBody): Buffer {
  if (!expectsJson(message)) return bytes;
  const text = decodeText(file, bytes);
  parseJson(file, text);
  return Buffer.from(text);
}

/** Returns the file with the edit, in a folder of its own. Undefined if nothing was changed. */
export function editInFile(message: HeldMessage): string | undefined {
  const body = decodedBody(message);
  if (typeof body === "string" || !isUtf8(body))
    throw new Error(
      `It cannot be edited, since ${typeof body === "string" ? BODY_FAULTS[body] : "the body is not text"}. Give --new-body.`,
    );
  const editor = process.env.VISUAL || process.env.EDITOR;
  if (!editor) throw new Error("Set EDITOR to your editor, such as nano, or give --new-body.");

  const json = jsonText(message);
  const shown = json === undefined ? body : Buffer.from(`${indented(json)}\n`);
  const folder = mkdtempSync(join(tmpdir(), "rabbitmq-topology-"));
  const file = join(folder, expectsJson(message) ? "body.json" : "body.txt");
  writeFileSync(file, shown);
  // Through a shell, since the variable may hold options too.
  const { status } = spawnSync(`${editor} "${file}"`, { shell: true, stdio: ["inherit", process.stderr, "inherit"] });
  // Editors add a last newline of their own accord.
  if (status === 0 && readFileBytes(file, LARGEST_BODY_MIB).toString().trimEnd() !== shown.toString().trimEnd())
    return file;
  discardEdit(file);
  if (status !== 0) throw new Error(`The editor ${quote(editor)} failed, so nothing was changed.`);
  return undefined;
}

export function discardEdit(file: string): void {
  rmSync(dirname(file), { recursive: true });
}
