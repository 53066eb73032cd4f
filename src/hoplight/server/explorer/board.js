// A ranked list, with its reasons drawn as paths that lead into it.

import { layOut } from "./layout.js";
import { html, summary } from "./ui.js";
import { useState } from "./vendor/hooks.js";

const classes = (flags) =>
  Object.keys(flags)
    .filter((name) => flags[name])
    .join(" ");

/**
 * `before` is another list's ids, to show what moved. `pick` has a `label`, and what to `apply` to an item's id.
 * `context` names what the items were asked to fit.
 */
export function Board({ answer, source = answer.source, heading, from, before, pick, context }) {
  const [pointedRow, setPointedRow] = useState(0);
  const { items } = answer;
  const litRow = Math.min(pointedRow, items.length - 1);
  const fitting = items.filter((entry) => entry.fits !== false).length;
  const hasPaths = items.some((entry) => entry.paths.length);
  const skipped =
    answer.skipped.length > 0 && html`<p class="caution">Unknown to the model: ${answer.skipped.join(", ")}</p>`;
  if (!items.length)
    return html`${skipped}
      <p class="empty">No item fits this question.</p>`;

  // Rows have no keys, so that the keyboard's focus keeps its place when the list changes.
  const rows = items.map(
    (entry, row) => html`
      <li
        class=${classes({ lit: row === litRow, outside: entry.fits === false })}
        onMouseEnter=${() => setPointedRow(row)}
        onClick=${() => setPointedRow(row)}
        onFocusIn=${() => setPointedRow(row)}
        tabindex=${pick ? undefined : 0}
      >
        <span class="rank">${row + 1}</span>
        <div class="name">
          <strong title=${entry.title}>${entry.title}</strong>
          <small class="reason" title=${entry.reason}>${entry.reason}</small>
        </div>
        ${items.some((other) => other !== entry && other.title === entry.title) && html`<small>${entry.item}</small>`}
        ${entry.fits === false && html`<span class="tag">does not fit</span>`}
        ${entry.rules?.length > 0 && html`<span class="tag" title=${entry.rules.join("; ")}>rule</span>`}
        ${before && html`<${Movement} from=${before.indexOf(entry.item)} to=${row} />`}
        ${
          pick &&
          html`
            <button
              class="pick"
              title=${pick.label}
              aria-label=${`${pick.label}: ${entry.title}`}
              onClick=${() => pick.apply(entry.item)}
            >
              +
            </button>
          `
        }
      </li>
    `,
  );
  return html`
    ${skipped}
    ${
      fitting < items.length &&
      html`<p class="caution">${fitting} of these ${items.length} fit “${context}”. The others are marked.</p>`
    }
    <div class=${classes({ board: true, drawn: hasPaths })}>
      ${hasPaths && html`<h2 class="from">${from}</h2>`}
      <h2>${heading}<span class="source">${source}</span></h2>
      ${hasPaths && html`<${Drawing} items=${items} litRow=${litRow} onPoint=${setPointedRow} />`}
      <ol class="ranked">
        ${rows}
      </ol>
    </div>
    <${Why} entry=${items[litRow]} />
  `;
}

function Movement({ from, to }) {
  if (from < 0) return html`<span class="move new">new</span>`;
  if (from > to) return html`<span class="move up">↑ ${from - to}</span>`;
  return from < to && html`<span class="move">↓ ${to - from}</span>`;
}

function Drawing({ items, litRow, onPoint }) {
  const { columns, edges, height } = layOut(items);
  // In hundredths of the width, each column has a band for its nodes, and the rest of its share for curves.
  const share = 100 / columns.length;
  const band = Math.min(columns.length === 1 ? 60 : 36, share * 0.72);

  function curve({ from, to, strength, rows, inGraph }) {
    const start = from.column * share + band;
    const end = to.column * share;
    const bend = (start + end) / 2;
    return html`
      <path
        d=${`M${start} ${from.y} C${bend} ${from.y} ${bend} ${to.y} ${end} ${to.y}`}
        stroke-width=${1 + 2.5 * strength}
        class=${classes({ edge: true, loose: !inGraph, lit: rows.has(litRow) })}
      />
    `;
  }

  function node({ column, y, name, relation, rows }) {
    return html`
      <div
        class=${classes({ node: true, start: column === 0, lit: rows.has(litRow) })}
        style=${{ left: `${column * share}%`, width: `${band}%`, top: `${(100 * y) / height}%` }}
        title=${`${relation} ${name}`.trim()}
        onMouseEnter=${() => onPoint(Math.min(...rows))}
      >
        ${relation && html`<small>${relation}</small>`}<span>${name}</span>
      </div>
    `;
  }

  return html`
    <div class="graph" style=${{ "--rows": height }} aria-hidden="true">
      <svg viewBox=${`0 0 100 ${height}`} preserveAspectRatio="none">${edges.map(curve)}</svg>
      ${columns.flat().map(node)}
    </div>
  `;
}

/** The sentence that a customer would see, the other ties, and the rules that moved the item. */
export function Why({ entry }) {
  const sentences = new Set([entry.reason, ...entry.paths.map((path) => path.sentence)]);
  return html`
    <div class="why">
      <h2>
        <span>Why <bdi>${entry.title}</bdi></span
        ><span class="source">${summary(entry)}</span>
      </h2>
      <ul>
        ${[...sentences].slice(0, 3).map((sentence) => html`<li>${sentence}</li>`)}
        ${entry.rules?.map((rule) => html`<li class="quiet">Rule: ${rule}</li>`)}
      </ul>
    </div>
  `;
}
