import assert from "node:assert/strict";
import { check } from "../../model/check";
import { diagram } from "../../model/diagram";
import { buildGraph, focusOn } from "../../model/diagram/graph";
import { planTopology } from "../../model/plan";
import { bind, exchange, queue, topology } from "../support/topologies";

const shop = planTopology("shop", {
  exchanges: { orders: { type: "topic" } },
  queues: {
    audit: { bindings: [{ exchange: "orders", key: "#" }], parking: { enabled: false } },
    billing: { bindings: [{ exchange: "orders", key: "paid" }], retry: { delays: ["1m", "5s"] } },
  },
}).definitions;
const arrows = (graph) =>
  graph.arrows.map(({ from, to, path, lines }) => `${from.name} > ${to.name}: ${path} ${lines}`.trim()).sort();
const named = (name) => topology(exchange("x", "direct"), queue(name), bind("x", name, name));
const NAMES = [
  'a"]-->b["c',
  "<script>alert(1)</script>",
  "&amp; &#35; #35;",
  String.raw`\N \G \l \\`,
  "**a** _b_ `c`",
  "%%{init}%%",
  "direction TB",
  "é😀",
];

describe("diagram", () => {
  it("folds retry plumbing, and tells failure paths from routes", () => {
    assert.deepEqual(arrows(buildGraph(shop)), [
      "billing > billing.parked: failure failed",
      "billing > billing: retry retry after 1m, 5s",
      "orders > audit: route #",
      "orders > billing: route paid",
      "orders > shop.unroutable: failure unroutable",
      "shop.unroutable > shop.unroutable.expired: failure expired",
      "shop.unroutable > shop.unroutable: failure",
    ]);
  });

  it("folds a chain's gate into its control exchange", () => {
    const fromControl = (redelivery) =>
      arrows(buildGraph(planTopology("shop", { exchanges: { x: { type: "fanout", redelivery } } }).definitions)).filter(
        (arrow) => arrow.startsWith("x.redelivery"),
      );
    assert.deepEqual(fromControl({ window: 1 }), [
      "x.redelivery.control > x.unprocessed: failure any other count, or none",
      "x.redelivery.control > x: retry below the limit",
    ]);
    assert.equal(
      fromControl({ window: 1, uncounted: true })[0],
      "x.redelivery.control > x.unprocessed: failure redeliver-count = 5",
    );
  });

  it("shows the plumbing when asked, or when it is the focus", async () => {
    assert.equal(buildGraph(shop, { expand: true }).boxes.length, shop.exchanges.length + shop.queues.length);
    assert.match(await diagram([shop], { focus: "billing.first" }), /billing\.wait\.2\.5s/);
  });

  it("focuses on what leads to an object and from it", async () => {
    assert.deepEqual(
      focusOn(buildGraph(shop), "billing")
        .boxes.map(({ name }) => name)
        .sort(),
      ["billing", "billing.parked", "orders"],
    );
    await assert.rejects(diagram([shop], { focus: "biling" }), /Did you mean "billing"/);
  });

  it("marks findings", () => {
    const marked = buildGraph(shop, { findings: check(shop) }).boxes.filter(({ look }) => look === "warning");
    assert.deepEqual(
      marked.map(({ lines }) => lines),
      [
        ["orders", "topic exchange", "warning: typos-uncaught"],
        ["audit", "quorum queue", "warning: rejected-dropped"],
      ],
    );
  });

  it("keeps any name as text in Mermaid", async () => {
    for (const name of NAMES) {
      const [, label] = /^ {2}n1\["([^"]*)<br>classic queue"\]$/m.exec(await diagram([named(name)]));
      assert.doesNotMatch(label.replace(/#\d+;/g, ""), /[<>&#*_`%\\]|direction /);
      assert.equal(
        label.replace(/#(\d+);/g, (_, code) => String.fromCodePoint(code)),
        name,
      );
    }
  });

  it("keeps any name as text in SVG", async () => {
    const svg = await diagram([topology(...NAMES.map(named))], { format: "svg" });
    const entities = { lt: "<", gt: ">", amp: "&", quot: '"' };
    const decoded = (text) =>
      text.replace(/&(?:#(\d+)|(\w+));/g, (_, code, word) => entities[word] ?? String.fromCodePoint(code));
    const texts = [...svg.matchAll(/>([^<>]*)<\/text>/g)].map(([, text]) => decoded(text));
    for (const name of NAMES) assert.equal(texts.filter((text) => text === name).length, 2, name);
  });

  it("keeps a name inside its box in a font that is wider than Helvetica", async () => {
    // In ems, from the font file of DejaVu Sans, which is what Linux uses where Helvetica is missing.
    const widths = {
      billing: 3.01,
      "shop.unroutable.expired": 12.27,
      "fulfilment.international.priority.retry.wait.1.10m": 24.09,
      "WAREHOUSE_EU-2024": 11.31,
    };
    for (const [name, ems] of Object.entries(widths)) {
      const svg = await diagram([topology(queue(name))], { format: "svg" });
      const [, points, x, size] =
        /class="node">\n<polygon .*points="(.+?)".*\n<text .* x="(.+?)".*font-size="(.+?)"/.exec(svg);
      const sides = points.split(" ").map(parseFloat);
      const [before, after] = [Number(x) - Math.min(...sides), Math.max(...sides) - Number(x) - ems * Number(size)];
      assert.ok(Math.min(before, after) > 8, `${name} has margins of ${before} and ${after}`);
    }
  });

  it("refuses more than it can draw", async () => {
    const many = topology(...Array.from({ length: 501 }, (_, index) => queue(`q${index}`)));
    await assert.rejects(diagram([many]), /501 objects and 0 arrows, and the limit is 500/);
  });
});
