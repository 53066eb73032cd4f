// Small parts that every tab uses. Values in an `html` template become text or properties, and never markup.

import { useEffect, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export const html = htm.bind(h);

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const isNumber = (text) => !Number.isNaN(Number(text));

/** A line about an item, from the first values of its first facts. A number gets its name, or it would pass for a score. */
export const summary = (card) =>
  Object.entries(card.facts ?? {})
    .slice(0, 4)
    .map(([name, [value]]) => (isNumber(value) ? `${name} ${value}` : value))
    .join(" · ");

/** A tab's controls beside its answer. `extra` goes below the controls, or on a phone below the answer. */
export const Columns = ({ controls, extra, children }) => html`
  <section id="question" class="panel" aria-label="Question">${controls}</section>
  <section id="answer" class="panel" aria-label="Answer">${children}</section>
  ${extra && html`<section id="extra" class="panel">${extra}</section>`}
`;

export const Line = ({ name, children }) => html`
  <div class="line" role="group" aria-label=${name}>
    <h2>${name}</h2>
    ${children}
  </div>
`;

export const Choice = ({ isChosen, onClick, children }) => html`
  <button type="button" class="choice" aria-pressed=${isChosen} onClick=${onClick}>${children}</button>
`;

export const Chips = ({ children }) =>
  html`<ul class="chips" tabindex="-1">
    ${children}
  </ul>`;

export function Chip({ text, onRemove }) {
  function remove(event) {
    // This button may be about to vanish, which would drop the keyboard's focus.
    event.currentTarget.closest(".chips").focus();
    onRemove();
  }
  return html`
    <li class=${onRemove ? "chip added" : "chip"} title=${text}>
      <bdi>${text}</bdi>
      ${onRemove && html`<button type="button" aria-label=${`Remove ${text}`} onClick=${remove}>×</button>`}
    </li>
  `;
}

/** Text being typed, which starts again from `value` only when that changes. */
export function useTyped(value) {
  const [text, setText] = useState(value);
  useEffect(() => setText(value), [value]);
  return [text, setText];
}

/** Shows `children(data)` for a result of `useRemote`, or else what went wrong. */
export function Loaded({ remote, children }) {
  if (remote.error)
    return html`
      <p class="problem" role="alert">
        ${remote.error.message} <button type="button" class="choice" onClick=${remote.retry}>Try again</button>
      </p>
    `;
  if (remote.data === undefined) return html`<p class="empty">Loading…</p>`;
  return html`<div aria-busy=${remote.isLoading}>${children(remote.data)}</div>`;
}
