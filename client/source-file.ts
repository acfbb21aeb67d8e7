// Reads a file that a command is given: a stack file, a definitions export, or Kubernetes manifests.

import { definitionsInManifests, isManifest } from "../model/rabbitmq/manifests";
import { DefinitionsError } from "../model/rabbitmq/parse-export";
import { quote } from "../model/util/text";
import { FileError, onlyDocument, parseDocuments, readText } from "./files";
import { PULUMI_YAML } from "./yaml-schemas";

const HAS_CONFIG = /^["']?config["']?\s*:/m;

/** An action of a Go template. Prometheus has those too, so it counts only in a file that cannot be read as it is. */
const TEMPLATE_ACTION =
  /\{\{-?\s*(?:\.|\$|\/\*|(?:include|template|tpl|if|range|with|define|toYaml|default|required|printf)\b)/;

/** Manifests give the export that they come to. Several files must all be manifests, and undefined says that they are not. */
export function readSourceFiles(files: string[]): unknown {
  const texts = files.map((file) => readText(file));
  const template = files.find(
    (_, at) => /^(?:apiVersion|kind):/m.test(texts[at] ?? "") && TEMPLATE_ACTION.test(texts[at] ?? ""),
  );
  const unrendered = () =>
    new FileError(
      `${quote(template)} is a Helm template. Render it first, with helm template, and give what that prints.`,
    );
  try {
    const contents = texts.map((text, at) =>
      parseDocuments(files[at] ?? "", text, HAS_CONFIG.test(text) ? PULUMI_YAML : undefined),
    );
    if (!contents.every((documents) => documents.some(isManifest)))
      return files.length > 1 ? undefined : onlyDocument(files[0] ?? "", contents[0] ?? []);
    const definitions = definitionsInManifests(contents.flat());
    if (template !== undefined && TEMPLATE_ACTION.test(JSON.stringify(definitions))) throw unrendered();
    return definitions;
  } catch (error) {
    if (template !== undefined) throw unrendered();
    if (!(error instanceof DefinitionsError)) throw error;
    throw new FileError(`Cannot read the manifests in ${files.map(quote).join(", ")}.\n${error.message}`);
  }
}
