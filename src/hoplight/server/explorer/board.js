// A ranked list, with its reasons drawn as paths that lead into it.

import { fill, h, summary, svg } from "./dom.js";
import { layOut } from "./layout.js";

/** `before` is the last list's ids, to show what moved. `pick` has a `label`, and what to `do` with an item. */
export function board(answer, { heading, from, before, pick }) {
  if (!answer.items.length) return [h("h2", {}, heading), h("p.empty", {}, "No item fits this question.")];
  const lit = [];
  const why = h("div.why", {});

  function light(row) {
    for (const [element, rows] of lit) element.classList.toggle("lit", rows.has(row));
    fill(why, reasons(answer.items[row]));
  }

  const rows = answer.items.map((entry, row) => {
    const element = listRow(entry, row, before, pick);
    element.onmouseenter = element.onfocus = () => light(row);
    lit.push([element, new Set([row])]);
    return element;
  });
  const drawn = drawing(answer.items, lit, light);
  light(0);
  return [
    h("div.captions", {}, h("h2", {}, from), h("h2", {}, heading, h("span.source", {}, answer.source))),
    answer.skipped.length > 0 && h("p.skipped", {}, `Unknown to the model: ${answer.skipped.join(", ")}`),
    h("div.board", {}, drawn, h("ol.ranked", {}, rows)),
    why,
  ];
}

function listRow(entry, row, before, pick) {
  const title = entry.title ?? entry.item;
  return h(
    "li",
    { tabIndex: 0 },
    h("span.rank", {}, String(row + 1)),
    h("div.name", {}, h("strong", { title }, title), h("small", {}, summary(entry))),
    movement(before, entry.item, row),
    pick &&
      h("button.pick", { title: pick.label, ariaLabel: `${pick.label}: ${title}`, onclick: () => pick.do(entry) }, "+"),
  );
}

function movement(before, item, row) {
  const was = before?.indexOf(item) ?? row;
  if (was < 0) return h("span.move.new", {}, "new");
  return (
    was !== row && h(was > row ? "span.move.up" : "span.move", {}, `${was > row ? "↑" : "↓"} ${Math.abs(was - row)}`)
  );
}

function drawing(items, lit, light) {
  const { columns, edges, height } = layOut(items);
  const graph = h("div.graph", {});
  graph.style.setProperty("--rows", height);
  if (!edges.length)
    return fill(graph, h("p.empty", {}, `No paths lead here. The reason given is: ${items[0].reason}`));
  // In hundredths of the width, each column has a band for its nodes, and the rest of its share for curves.
  const share = 100 / columns.length;
  const band = Math.min(31, share * 0.62);
  const heaviest = Math.max(...edges.map((edge) => edge.weight));
  const curves = edges.map(({ from, to, weight, rows, inGraph }) => {
    const [start, end] = [from.column * share + band, to.column * share];
    const bend = (start + end) / 2;
    const curve = svg("path", {
      d: `M${start} ${from.y} C${bend} ${from.y} ${bend} ${to.y} ${end} ${to.y}`,
      "stroke-width": 1 + 3.5 * (weight / heaviest || 0),
      class: inGraph ? "edge" : "edge loose",
    });
    lit.push([curve, rows]);
    return curve;
  });
  const nodes = columns.flat().map(({ column, y, name, relation, rows }) => {
    const node = h(
      column ? "div.node" : "div.node.start",
      { title: name, onmouseenter: () => light(Math.min(...rows)) },
      relation && h("small", {}, relation),
      h("span", {}, name),
    );
    Object.assign(node.style, { left: `${column * share}%`, width: `${band}%`, top: `${(100 * y) / height}%` });
    lit.push([node, rows]);
    return node;
  });
  return fill(
    graph,
    svg("svg", { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": true }, curves),
    nodes,
  );
}

export function reasons(entry) {
  const lines = entry.paths.map((path) =>
    h("li", {}, h("span.weight", { title: "What this adds to the score" }, `+${figure(path.weight)}`), sentence(path)),
  );
  return [
    h("h2", {}, `Why ${entry.title ?? entry.item}`, h("span.source", {}, `score ${figure(entry.score)}`)),
    h("ul", {}, lines.length ? lines : h("li", {}, entry.reason)),
  ];
}

function sentence({ name, steps, text }) {
  if (!steps.length) return text;
  const hop = ({ relation, forward }) => h("span.hop", {}, forward ? `${relation} →` : `← ${relation}`);
  return [name, ...steps.flatMap((step) => [hop(step), step.name])];
}

const figure = (number) => Number(number.toPrecision(3)).toString();
