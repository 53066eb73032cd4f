// The rules that shape a list. The address spells them as the command line does.

import { append, go, removeAt } from "./address.js";
import { Search, useTitles } from "./search.js";
import { Chip, Chips, Choice, html, isNumber, Line } from "./ui.js";
import { useState } from "./vendor/hooks.js";

const SEEN = [
  { id: null, name: "As the model chooses", fields: {} },
  { id: "exclude", name: "Only new to them", fields: { include_seen: false } },
  { id: "only", name: "Buy again", fields: { only_seen: true } },
];

function splitAtLast(text, mark) {
  const at = text.lastIndexOf(mark);
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at + 1)];
}

function asBoost(text) {
  const [where, factor] = splitAtLast(text, ":");
  return { where, factor: Number(factor) };
}

function asPin(text) {
  const [item, rank] = splitAtLast(text, "=");
  return { item, rank: Number(rank) };
}

const seenIn = (address) => SEEN.find(({ id }) => id === address.get("seen")) ?? SEEN[0];

/** The request's fields for the rules in the address. With no rules it is empty. */
export function rulesIn(address) {
  const lists = {
    where: address.getAll("where"),
    boost: address.getAll("boost").map(asBoost),
    at_most: address.getAll("at_most"),
    pin: address.getAll("pin").map(asPin),
  };
  const diversity = Number(address.get("diversity"));
  return {
    ...Object.fromEntries(Object.entries(lists).filter(([, values]) => values.length)),
    ...(diversity > 0 && { diversity }),
    ...seenIn(address).fields,
  };
}

export function Rules({ model, address, request }) {
  const facts = Object.entries(model.mostPopular?.facts ?? {});
  const label = facts.find(([, values]) => !isNumber(values[0]));
  const [attribute, [value]] = label ?? facts[0] ?? ["genre", ["Comedy"]];
  const condition = `${attribute}${isNumber(value) ? "<=" : "="}${value}`;
  const typed = (parameter, name, placeholder, pattern) => html`
    <${TypedRule}
      address=${address}
      parameter=${parameter}
      name=${name}
      placeholder=${placeholder}
      pattern=${pattern}
    />
  `;
  return html`
    ${typed("where", "Filter", condition, ".+[=<>].+")}
    ${typed("boost", "Boost", `${condition}:1.5`, ".+[=<>].+:\\s*[0-9.]+")}
    ${typed("at_most", "At most", `${label ? attribute : "category"}=2`, ".+=\\s*[0-9]+")}
    <${Pins} pins=${address.getAll("pin").map(asPin)} />
    <${Line} name="Variety">
      <input
        type="range"
        aria-label="Diversity"
        max="1"
        step="0.1"
        value=${address.get("diversity") ?? 0}
        onInput=${(event) => go({ diversity: Number(event.currentTarget.value) || null })}
      />
      <output>${address.get("diversity") ?? 0}</output>
    <//>
    <${Line} name="Repeats">
      ${SEEN.map(
        (one) =>
          html`<${Choice} isChosen=${one === seenIn(address)} onClick=${() => go({ seen: one.id })}>${one.name}<//>`,
      )}
    <//>
    <details>
      <summary>This list as a request</summary>
      <pre>POST /v1/recommend${"\n"}${JSON.stringify(request, null, 1)}</pre>
    </details>
  `;
}

function TypedRule({ address, parameter, name, placeholder, pattern }) {
  const [text, setText] = useState("");

  function submit(event) {
    event.preventDefault();
    append(parameter, text.trim());
    setText("");
  }

  return html`
    <${Line} name=${name}>
      <form onSubmit=${submit}>
        <input
          aria-label=${`${name} rule`}
          placeholder=${placeholder}
          title=${`Write it like ${placeholder}`}
          pattern=${pattern}
          required
          value=${text}
          onInput=${(event) => setText(event.currentTarget.value)}
        />
      </form>
      <${Chips}>
        ${address
          .getAll(parameter)
          .map((rule, index) => html`<${Chip} text=${rule} onRemove=${() => removeAt(parameter, index)} />`)}
      <//>
    <//>
  `;
}

/** Each new pin takes the first free place. */
function Pins({ pins }) {
  const titleOf = useTitles(pins.map(({ item }) => item));
  let freeRank = 1;
  while (pins.some(({ rank }) => rank === freeRank)) freeRank += 1;
  return html`
    <${Line} name="Pin">
      <${Search} label="Pin an item" onPick=${(item) => append("pin", `${item}=${freeRank}`)} />
      <${Chips}>
        ${pins.map(
          ({ item, rank }, index) => html`
            <${Chip} text=${`${rank}: ${titleOf(item)}`} onRemove=${() => removeAt("pin", index)} />
          `,
        )}
      <//>
    <//>
  `;
}
