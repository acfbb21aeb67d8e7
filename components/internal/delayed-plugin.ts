// Gets the delayed-message plugin's file, for upload into a container.

import { createHash } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { DELAYED_PLUGIN_RELEASE } from "../../model/declaration/broker";
import { DELAYED_PLUGIN } from "../../model/declaration/broker-settings";
import { quote } from "../../model/util/text";
import { refusal } from "./refusal";

export const PLUGIN_FILE = `${DELAYED_PLUGIN}-${DELAYED_PLUGIN_RELEASE}.ez`;

export interface Release {
  url: string;
  sha256: string;
  /** Where a verified copy is kept, so that later previews need no network. */
  copy: string;
}

const RELEASE: Release = {
  url: `https://github.com/rabbitmq/rabbitmq-delayed-message-exchange/releases/download/v${DELAYED_PLUGIN_RELEASE}/${PLUGIN_FILE}`,
  sha256: "f168b2c09810cde3726961d31f38e3408e6a7fbff3929908d6f962061d8e70a1",
  copy: join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "rabbitmq-topology", PLUGIN_FILE),
};

const sha256Of = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

export async function releasedPlugin({ url, sha256, copy }: Release = RELEASE): Promise<Buffer> {
  const kept = await readFile(copy).catch(() => undefined);
  if (kept !== undefined && sha256Of(kept) === sha256) return kept;

  const wayOut = "Download it yourself, and set delayedMessagePlugin.file.";
  let bytes: Buffer;
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(60_000) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    bytes = Buffer.from(await response.arrayBuffer());
  } catch (error) {
    throw refusal(`Cannot download ${url}: ${(error as Error).message}. ${wayOut}`);
  }
  if (sha256Of(bytes) !== sha256) throw refusal(`${url} has the SHA-256 ${sha256Of(bytes)}, not ${sha256}. ${wayOut}`);
  // A home that cannot be written to, as in CI, costs only another download.
  await mkdir(dirname(copy), { recursive: true })
    .then(() => writeFile(copy, bytes))
    .catch(() => undefined);
  return bytes;
}

export async function localPlugin(file: string): Promise<Buffer> {
  const bytes = await readFile(file).catch((error: Error) => {
    throw refusal(`delayedMessagePlugin.file: Cannot read ${quote(file)}: ${error.message}`);
  });
  // An .ez is a zip archive. A saved error page would otherwise show only as a broker that never starts.
  if (bytes.toString("latin1", 0, 2) === "PK") return bytes;
  throw refusal(`delayedMessagePlugin.file: ${quote(file)} is not a plugin. Give the path of ${PLUGIN_FILE}.`);
}
