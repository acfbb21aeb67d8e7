// Draws topologies, as Mermaid or SVG.

import type { Finding } from "../check";
import type { Definitions } from "../rabbitmq/definitions";
import { counted, nearest, quote } from "../util/text";
import { buildGraph, focusOn, isFolded } from "./graph";
import { toMermaid } from "./mermaid";
import { toSvg } from "./svg";

export const FORMATS = ["mermaid", "svg"] as const;

/** Mermaid draws no more arrows than this, and nobody reads more. */
const MOST_PARTS = 500;

export interface DiagramOptions {
  /** Default: `mermaid`. */
  format?: (typeof FORMATS)[number];
  /** The name of a queue or exchange: draw only what leads to it and from it. */
  focus?: string;
  /** Show retry plumbing in full. */
  expand?: boolean;
  /** Errors and warnings to mark. */
  findings?: Finding[];
}

export async function diagram(
  vhosts: Definitions[],
  { format, focus, expand, findings = [] }: DiagramOptions = {},
): Promise<string> {
  const whole = vhosts.map((definitions) => {
    const isPlumbing = [...definitions.exchanges, ...definitions.queues].some(
      (object) => object.name === focus && isFolded(object),
    );
    return buildGraph(definitions, {
      expand: expand || isPlumbing,
      findings: findings.filter(({ vhost }) => vhost === definitions.vhost),
    });
  });
  const graphs = whole
    .map((graph) => (focus === undefined ? graph : focusOn(graph, focus)))
    .filter(({ boxes }) => boxes.length > 0);
  if (focus !== undefined && graphs.length === 0) {
    const meant = nearest(
      focus,
      whole.flatMap(({ boxes }) => boxes.map(({ name }) => name)),
    );
    throw new Error(
      `There is no queue or exchange ${quote(focus)} to focus on.${meant ? ` Did you mean ${quote(meant)}?` : ""}`,
    );
  }

  const total = (part: "boxes" | "arrows") => graphs.reduce((sum, graph) => sum + graph[part].length, 0);
  if (total("boxes") > MOST_PARTS || total("arrows") > MOST_PARTS) {
    throw new Error(
      `The diagram would have ${counted(total("boxes"), "object")} and ${counted(total("arrows"), "arrow")}, and the limit is ${MOST_PARTS} of each. ` +
        "Draw one vhost, or focus on one queue.",
    );
  }
  return format === "svg" ? toSvg(graphs) : toMermaid(graphs);
}
