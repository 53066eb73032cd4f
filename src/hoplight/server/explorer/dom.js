// Everything on the page is made here, from nodes and text. No string is ever read as HTML.

export const byId = (id) => document.getElementById(id);

/** `h("li.row", {onclick}, child, ...)`. Children may be text, nodes, lists of them, or false. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter(Boolean));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, ...children);
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** A line about an item, from the first values of its first facts. */
export const summary = (card) =>
  Object.values(card?.facts ?? {})
    .slice(0, 4)
    .map((values) => values[0])
    .join(" · ");

export function chip(text, onRemove) {
  const remove = onRemove && h("button", { type: "button", ariaLabel: `Remove ${text}`, onclick: onRemove }, "×");
  return h(onRemove ? "li.chip.own" : "li.chip", { title: text }, h("span", {}, text), remove);
}

export const choice = (chosen, onclick, ...label) =>
  h("button.choice", { type: "button", ariaPressed: String(chosen), onclick }, ...label);
