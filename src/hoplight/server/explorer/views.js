// The questions that have a ranked list for an answer.
//
// A view has a `name`, a `hint` for the catalogue, `pick` for a click there, and `draw`, which gives its question's
// controls and its answer.

import { get, recommend } from "./api.js";
import { board } from "./board.js";
import { chip, choice, h } from "./dom.js";

/** Draws one view's answers, each against the one before. */
function boards(options) {
  let before;
  return (answer) => {
    const drawn = board(answer, { ...options, before });
    before = answer.items.map((entry) => entry.item);
    return drawn;
  };
}

export function feedView(reader) {
  const show = boards({ from: "From what they liked", heading: "Their feed", pick: { label: "Like", do: reader.add } });
  return {
    name: "Feed",
    hint: "Click an item to add it to the history.",
    pick: reader.add,
    draw: () => Promise.all([reader.controls(), recommend(reader.query()).then(show)]),
  };
}

export function sessionView(first, redraw) {
  let clicks = [first].filter(Boolean);
  const become = (next) => {
    clicks = next;
    redraw();
  };
  const pick = (card) => become([...clicks, card]);
  const show = boards({ from: "From this session", heading: "The next click", pick: { label: "Click", do: pick } });
  return {
    name: "Next click",
    hint: "Click an item, as a visitor would.",
    pick,
    async draw() {
      const chips = clicks.map((card, at) => chip(card.title, () => become(clicks.toSpliced(at, 1))));
      const controls = h(
        "div.line",
        {},
        h("h2", {}, "Clicks"),
        h("ul.chips.trail", {}, chips.length ? chips : h("li.quiet", {}, "None yet. Click items in the catalogue.")),
        clicks.length > 0 && h("button.choice", { onclick: () => become([]) }, "Start again"),
      );
      return [controls, show(await recommend({ session: clicks.map((card) => card.item) }))];
    },
  };
}

export function relatedView(model, first, redraw) {
  let [anchor, chosen] = [first, undefined];
  const become = (card, context) => {
    [anchor, chosen] = [card, context];
    redraw();
  };
  const pick = (card) => become(card);
  const show = boards({ from: "From this item", heading: "Related items", pick: { label: "Start from", do: pick } });
  return {
    name: "Related",
    hint: "Click an item to see its neighbours.",
    pick,
    async draw() {
      if (!anchor) return [h("p.quiet", {}, "Click an item in the catalogue."), []];
      const lens = model.takes_context ? { context: chosen?.context } : { where: chosen?.where };
      const [{ contexts }, answer] = await Promise.all([
        get("contexts", { item: anchor.item }),
        recommend({ item: anchor.item, ...lens }),
      ]);
      const choices = contexts
        .filter((one) => model.takes_context || one.where)
        .map((one) =>
          choice(one.context === chosen?.context, () => become(anchor, one), h("small", {}, one.relation), one.name),
        );
      const controls = [
        h("div.line", {}, h("h2", {}, "Item"), h("ul.chips", {}, chip(anchor.title))),
        h(
          "div.line",
          {},
          h("h2", {}, model.takes_context ? "Context" : "Filter"),
          h(
            "div.chips",
            {},
            choice(!chosen, () => become(anchor), "None"),
            choices,
          ),
        ),
        !model.takes_context && h("p.quiet", {}, `${model.name} takes no context, so these only narrow its list.`),
      ];
      return [controls, show(answer)];
    },
  };
}
