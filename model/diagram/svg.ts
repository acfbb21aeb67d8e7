import { instance } from "@viz-js/viz";
import { type Arrow, type Box, type Graph, neighbours } from "./graph";
import { ARROW_COLOURS, BOX_STYLES, FAINT_TEXT, TEXT } from "./theme";

// Boxes are sized here, but the viewer picks the font. So size them for the widest of the usual fonts, which Graphviz
// can measure, and name Verdana, which is as wide, for the systems that lack it.
const MEASURED_FONT = "DejaVu Sans";
const FONT = `fontname="${MEASURED_FONT}"`;
const FONT_FAMILY = `${MEASURED_FONT},Verdana,sans-serif`;

/** Beyond this a tangled graph can take minutes, most of them spent on curved arrows. */
const MOST_ARROWS_POLISHED = 100;
const QUICK_LAYOUT = "nslimit=0.2 nslimit1=1 mclimit=0.1 splines=line";

/** For an HTML label, in which Graphviz still expands escapes such as `\N`. */
function escaped(text: string): string {
  return text.replaceAll("\\", "\\\\").replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function drawBox({ id, kind, look, lines: [name = "", ...details] }: Box, prefix: string): string {
  const { fill, stroke, width, dashed } = BOX_STYLES[look];
  const rows = [
    escaped(name),
    ...details.map((line) => `<font point-size="10" color="${FAINT_TEXT}">${escaped(line)}</font>`),
  ];
  const table = `<table border="0" cellspacing="0" cellpadding="1">${rows.map((row) => `<tr><td>${row}</td></tr>`).join("")}</table>`;
  const style = ["filled", kind === "exchange" && "rounded", dashed && "dashed"].filter(Boolean).join(",");
  return `${prefix}${id} [label=<${table}> style="${style}" fillcolor="${fill}" color="${stroke}" penwidth=${width}]`;
}

function drawArrow({ from, to, path, lines }: Arrow, prefix: string): string {
  const colour = ARROW_COLOURS[path];
  const text = `<table border="0" cellspacing="0" cellpadding="2"><tr><td>${lines.map(escaped).join("<br/>")}</td></tr></table>`;
  const label = lines.length > 0 ? `label=<${text}>` : "";
  // Weight keeps the happy path straight.
  const look = path === "route" ? `weight=4 fontcolor="${TEXT}"` : `style=dashed fontcolor="${colour}"`;
  return `${prefix}${from.id} -> ${prefix}${to.id} [${label} color="${colour}" ${look}]`;
}

function toDot(graphs: Graph[]): string {
  const drawn = graphs.map((graph, position) => {
    const { vhost, boxes, arrows } = graph;
    const prefix = `v${position}`;
    const body = [
      ...boxes.map((box) => drawBox(box, prefix)),
      ...arrows.map((arrow) => drawArrow(arrow, prefix)),
      ...neighbours(graph).map(([a, b]) => `${prefix}${a.id} -> ${prefix}${b.id} [style=invis]`),
    ].join("\n");
    if (graphs.length === 1) return body;
    return `subgraph cluster_${prefix} {\nlabel=<vhost ${escaped(vhost)}> labeljust=l color="#cbd5e1" style=rounded margin=14\n${body}\n}`;
  });
  const isLarge = graphs.reduce((sum, { arrows }) => sum + arrows.length, 0) > MOST_ARROWS_POLISHED;
  // Graphviz stacks clusters from the bottom.
  return `digraph topology {
graph [rankdir=LR nodesep=0.35 ranksep=0.3 pad=0.2 bgcolor=white ${isLarge ? QUICK_LAYOUT : ""} ${FONT} fontsize=13 fontcolor="${FAINT_TEXT}"]
node [shape=box margin="0.16,0.06" ${FONT} fontsize=13 fontcolor="${TEXT}"]
edge [arrowsize=0.7 penwidth=1.2 ${FONT} fontsize=10]
${drawn.reverse().join("\n")}
}`;
}

export async function toSvg(graphs: Graph[]): Promise<string> {
  const svg = (await instance()).renderString(toDot(graphs), { format: "svg" });
  // The titles are our ids, which a browser would show as tooltips.
  return svg
    .slice(svg.indexOf("<svg"))
    .replace(/^(<title>.*<\/title>|<!--.*-->)\n/gm, "")
    .replace(/(<text [^>]*font-family=")[^"]*/g, `$1${FONT_FAMILY}`)
    .trimEnd();
}
