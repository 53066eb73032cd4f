// Rates over time, each with a band for its interval. Places are in percent, so that text keeps its size.

import { html } from "./ui.js";

// After Okabe and Ito's palette, which readers with colour blindness can tell apart.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const STEPS = 4;
/** The first intervals are very wide. Past this multiple of the highest rate they run off the plot. */
const MOST_HEADROOM = 2;
const TIME_FORMAT = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", hour: "numeric" });

export const colourOf = (index) => COLOURS[index % COLOURS.length];

/** Round numbers from 0 to `highest` or just past it. */
function ticksUpTo(highest) {
  const roughStep = (highest || 1) / STEPS;
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= roughStep * 0.999);
  return Array.from({ length: Math.ceil((highest || 1) / step) + 1 }, (_, index) => index * step);
}

/** Each of `lines` has a `name`, and `points` of `{time, value, low, high}`, oldest first. */
export function Plot({ title, lines, format }) {
  const all = lines.flatMap(({ points }) => points);
  const highest = (field) => Math.max(...all.map((point) => point[field]));
  const ticks = ticksUpTo(Math.min(highest("high"), MOST_HEADROOM * highest("value") || Infinity));
  const start = Math.min(...all.map(({ time }) => time));
  const end = highest("time");
  const x = (time) => (end > start ? (100 * (time - start)) / (end - start) : 100);
  const y = (value) => 100 * (1 - Math.min(1, Math.max(0, value / ticks.at(-1))));
  const corners = (points, field) => points.map((point) => `${x(point.time)},${y(point[field])}`).join(" ");

  function line({ name, points }, index) {
    const last = points.at(-1);
    if (!last) return null;
    return html`
      <g class="variant" fill=${colourOf(index)} stroke=${colourOf(index)}>
        <title>${name}</title>
        <svg viewBox="0 0 100 100" preserveAspectRatio="none">
          <polygon points=${`${corners(points, "high")} ${corners(points.toReversed(), "low")}`} />
          <polyline points=${corners(points, "value")} />
        </svg>
        <circle cx=${`${x(last.time)}%`} cy=${`${y(last.value)}%`} r="3" />
      </g>
    `;
  }

  return html`
    <figure class="plot">
      <figcaption>${title}</figcaption>
      <svg role="img" aria-label=${title}>
        ${ticks.map(
          (tick) => html`
            <line class="grid" x2="100%" y1=${`${y(tick)}%`} y2=${`${y(tick)}%`} />
            <text x="-8" y=${`${y(tick)}%`} dy="4" text-anchor="end">${format(tick)}</text>
          `,
        )}
        ${end > start && html`<text y="100%" dy="18">${TIME_FORMAT.format(start)}</text>`}
        <text x="100%" y="100%" dy="18" text-anchor="end">${TIME_FORMAT.format(end)}</text>
        ${lines.map(line)}
      </svg>
    </figure>
  `;
}
