// The tab that shows each placement's variants, and how they have done over time.

import { go } from "./address.js";
import { get } from "./api.js";
import { colourOf, Plot } from "./plot.js";
import { useRemote } from "./remote.js";
import { Choice, Columns, html, Line, Loaded, number } from "./ui.js";

const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
const amount = (value) => String(Number(value.toPrecision(3)));

/** For each goal: the fields of its rate and of that rate's interval. */
const MEASURES = new Map([
  ["clicks", { name: "Clicks", fields: ["rate", "low", "high"], format: percent }],
  [
    "conversions",
    { name: "Conversions", fields: ["conversion_rate", "conversion_low", "conversion_high"], format: percent },
  ],
  ["revenue", { name: "Revenue", fields: ["revenue_rate", "revenue_low", "revenue_high"], format: amount }],
]);

export function PlacementsTab({ address }) {
  const remote = useRemote("placements", () => get("placements"));
  const placements = remote.data?.placements ?? [];
  if (!placements.length)
    return html`
      <section class="panel whole">
        <${Loaded} remote=${remote}>
          ${() => html`<p class="empty">This server has no placements. Name them in a file, and serve with --config.</p>`}
        <//>
      </section>
    `;
  const placement = placements.find(({ name }) => name === address.get("placement")) ?? placements[0];
  return html`<${Placement} placements=${placements} placement=${placement} address=${address} />`;
}

function Placement({ placements, placement, address }) {
  const test = address.get("test");
  const goal = [address.get("measure"), placement.goal].find((id) => MEASURES.has(id));
  const parameters = { placement: placement.name, series: true, ...(test && { test }) };
  const remote = useRemote(parameters, () => get("results", parameters), { refreshes: true });
  const earlierTests = new Set([...(remote.data?.earlier_tests ?? []), ...(test ? [test] : [])]);

  const controls = html`
    <${Line} name="Place">
      ${placements.map(
        ({ name }) => html`
          <${Choice} isChosen=${name === placement.name} onClick=${() => go({ placement: name, test: null })}
            >${name}<//
          >
        `,
      )}
    <//>
    <${Line} name="Show">
      ${[...MEASURES].map(
        ([id, { name }]) => html`<${Choice} isChosen=${id === goal} onClick=${() => go({ measure: id })}>${name}<//>`,
      )}
    <//>
    ${
      earlierTests.size > 0 &&
      html`
        <${Line} name="Test">
          ${[null, ...earlierTests].map(
            (id) => html`<${Choice} isChosen=${id === test} onClick=${() => go({ test: id })}>${id ?? "Current"}<//>`,
          )}
        <//>
      `
    }
  `;
  return html`
    <${Columns} controls=${controls} extra=${!test && html`<${Settings} variants=${placement.variants} />`}>
      <${Loaded} remote=${remote}
        >${(results) => html`<${Results} results=${results} measure=${MEASURES.get(goal)} />`}<//
      >
    <//>
  `;
}

function Settings({ variants }) {
  return variants.map(({ name, share, model, explore, fields }) => {
    const settings = { ...(model && { model }), ...(explore && { explore }), ...fields };
    const lines = Object.entries(settings).map(([field, value]) => `${field} = ${JSON.stringify(value)}`);
    return html`
      <div>
        <h2><bdi>${name}</bdi>: ${percent(share)} of users</h2>
        <pre>${lines.join("\n") || "The model's own list"}</pre>
      </div>
    `;
  });
}

function outcome({ variants, winner, goal, split_mismatch: isMismatched }) {
  if (variants.every(({ requests }) => !requests)) return "Nothing has been shown here yet.";
  if (isMismatched)
    return "Users are not split as the shares ask, so no winner can be named. Check how the site calls.";
  if (winner) return `${winner} wins on ${goal}.`;
  return variants.length > 1
    ? `No variant has won on ${goal} yet.`
    : "There is one variant, so nothing is being tested.";
}

function Results({ results, measure }) {
  const figuresOf = (variant) => measure.fields.map((field) => variant?.[field] ?? null);
  const lines = results.variants.map(({ name }) => ({
    name,
    points: results.series.flatMap(({ time, variants }) => {
      const [value, low, high] = figuresOf(variants.find((variant) => variant.name === name));
      return value === null ? [] : [{ time: Date.parse(time), value, low: low ?? value, high: high ?? value }];
    }),
  }));

  function row(variant, index) {
    const [value, low, high] = figuresOf(variant);
    return html`
      <tr>
        <th scope="row"><span style=${{ color: colourOf(index) }}>●</span> <bdi>${variant.name}</bdi></th>
        <td>
          ${value === null ? "not known" : measure.format(value)}
          ${low !== null && high !== null && html` <small>${measure.format(low)} to ${measure.format(high)}</small>`}
        </td>
        ${["users", "requests", "clicks", "conversions"].map((field) => html`<td>${number(variant[field])}</td>`)}
      </tr>
    `;
  }

  const title = `${measure.name} per request`;
  return html`
    <p class="outcome">${outcome(results)}</p>
    <div class="scroll" tabindex="0">
      <table>
        <thead>
          <tr>
            ${["Variant", title, "Users", "Requests", "Clicks", "Conversions"].map((name) => html`<th scope="col">${name}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${results.variants.map(row)}
        </tbody>
      </table>
    </div>
    ${
      lines.some(({ points }) => points.length) &&
      html`<${Plot}
        title=${`${title} since the test began, with its interval`}
        lines=${lines}
        format=${measure.format}
      />`
    }
  `;
}
