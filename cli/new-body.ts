// The body that `mend` gives a message: from a file, or from the user's editor.

import { isUtf8 } from "node:buffer";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseJson, readFileBytes, readText } from "../client/files";
import { decodedBody, jsonOf } from "../model/held/body";
import type { HeldMessage } from "../model/held/held-message";
import { quote } from "../model/util/text";
import { indented } from "./message-view";
import { BODY_FAULTS } from "./wording/counts";

/** RabbitMQ's default for the largest message, up to 3.13. */
const LARGEST_BODY_MIB = 128;

const expectsJson = (message: HeldMessage) =>
  /json/i.test(String(message.property("contentType"))) || /^\s*[{[]/.test(jsonText(message) ?? "");

function jsonText(message: HeldMessage): string | undefined {
  const json = jsonOf(message);
  return typeof json === "string" ? undefined : json.text;
}

/** JSON is sent as UTF-8 however it was saved, and only if it is valid. Anything else is sent byte for byte. */
export function bodyFromFile(message: HeldMessage, file: string): Buffer {
  if (!expectsJson(message)) return readFileBytes(file, LARGEST_BODY_MIB);
  const text = readText(file, LARGEST_BODY_MIB);
  parseJson(file, text);
  return Buffer.from(text);
}

/** Undefined if nothing was changed. */
export function bodyFromEditor(message: HeldMessage): Buffer | undefined {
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
  const isAbandoned = status !== 0 || readFileBytes(file, LARGEST_BODY_MIB).equals(shown);
  // If this throws the file stays, and the error names it, so that the edit is not lost.
  const changed = isAbandoned ? undefined : bodyFromFile(message, file);
  rmSync(folder, { recursive: true });
  if (status !== 0) throw new Error(`The editor ${quote(editor)} failed, so nothing was changed.`);
  return changed;
}
