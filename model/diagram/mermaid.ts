import { groupBy } from "../util/collections";
import { type Graph, neighbours } from "./graph";
import { ARROW_COLOURS, BOX_STYLES, TEXT } from "./theme";

/** Anything that Mermaid, its Markdown or HTML could act on: all but letters, digits, and the separators between them. */
const ACTIVE = /(?<=www)\.|(?<=direction) |(?<![\p{L}\p{N}])[_-]|_(?![\p{L}\p{N}])|\.(?= )|^ |[^\p{L}\p{N} .,=_-]/giu;

function label(lines: string[]): string {
  const escaped = lines.map((line) => line.replace(ACTIVE, (character) => `#${character.codePointAt(0)};`));
  // Even escaped, `$$` starts a formula and `:fa-` an icon, so an invisible word joiner breaks them up.
  return `"${escaped.join("<br>").replace(/#36;(?=#36;)|#58;(?=fa-)/g, "$&#8288;")}"`;
}

export function toMermaid(graphs: Graph[]): string {
  const lines = ["flowchart LR"];
  const isSingle = graphs.length === 1;
  const prefixAt = (position: number) => (isSingle ? "" : `v${position}`);
  const boxes: { id: string; look: keyof typeof BOX_STYLES }[] = [];
  for (const [position, graph] of graphs.entries()) {
    const prefix = prefixAt(position);
    const body = graph.boxes.map(({ id, kind, look, lines: text }) => {
      boxes.push({ id: prefix + id, look });
      return kind === "exchange" ? `${prefix}${id}([${label(text)}])` : `${prefix}${id}[${label(text)}]`;
    });
    for (const { from, to, path, lines: text } of graph.arrows) {
      const arrow = (path === "route" ? "-->" : "-.->") + (text.length > 0 ? `|${label(text)}|` : "");
      body.push(`${prefix}${from.id} ${arrow} ${prefix}${to.id}`);
    }
    const block = isSingle
      ? body
      : [
          `subgraph ${prefix}[${label([`vhost ${graph.vhost}`])}]`,
          ...["direction LR", ...body].map((line) => `  ${line}`),
          "end",
        ];
    lines.push(...block);
  }

  // After the arrows, which are styled by position.
  for (const [position, graph] of graphs.entries()) {
    const prefix = prefixAt(position);
    lines.push(...neighbours(graph).map(([a, b]) => `${prefix}${a.id} ~~~ ${prefix}${b.id}`));
    if (!isSingle) lines.push(`style ${prefix} fill:none,stroke:#94a3b8`);
  }
  for (const [look, members] of groupBy(boxes, (box) => box.look)) {
    const { fill, stroke, width, dashed } = BOX_STYLES[look];
    // Mermaid has a class named error of its own.
    lines.push(
      `classDef is_${look} fill:${fill},stroke:${stroke},stroke-width:${width}px,color:${TEXT}${dashed ? ",stroke-dasharray:4" : ""}`,
    );
    lines.push(`class ${members.map(({ id }) => id).join(",")} is_${look}`);
  }
  const arrows = graphs.flatMap((graph) => graph.arrows);
  for (const [path, members] of groupBy(arrows.entries(), ([, arrow]) => arrow.path)) {
    if (path !== "route")
      lines.push(
        `linkStyle ${members.map(([position]) => position).join(",")} stroke:${ARROW_COLOURS[path]},stroke-width:2px`,
      );
  }
  return lines.join("\n  ");
}
