// The view that scores an item which does not exist yet.

import { post, withCards } from "./api.js";
import { board, reasons } from "./board.js";
import { count, h } from "./dom.js";

const MOST_ATTRIBUTES = 6;

export function draftView(model, reader, redraw) {
  const title = h("input.headline", {
    name: "title",
    placeholder: "Paste a headline or a title",
    ariaLabel: "Headline",
    required: true,
  });
  const attributes = model.attributes
    .slice(0, MOST_ATTRIBUTES)
    .map((name) => h("input", { name, placeholder: name, ariaLabel: name }));
  let draft;

  function submit(event) {
    event.preventDefault();
    const filled = [title, ...attributes].filter((field) => field.value.trim());
    draft = Object.fromEntries(filled.map((field) => [field.name, field.value]));
    redraw();
  }

  const form = h(
    "form.draft",
    { onsubmit: submit },
    h("div.line", {}, h("h2", {}, "New"), title, h("button.primary", {}, "Score it")),
    attributes.length > 0 && h("div.line", {}, h("h2", {}, "Facts"), attributes),
  );

  async function verdict() {
    if (!draft)
      return h("p.empty", {}, "Nobody has clicked a new item, so it is scored from what it is. Nothing is stored.");
    const found = await post("preview", { ...reader.query(), draft }).catch((error) => {
      draft = undefined;
      throw error;
    });
    const [entry] = found.answer.items;
    const related = { items: await withCards(found.related), source: model.name, skipped: [] };
    const isClick = found.kind === "click";
    return [
      h(
        "div.verdict",
        {},
        tile(
          found.rank ? `#${found.rank.toLocaleString("en")}` : "Unranked",
          `of ${count(found.of, "item")} in their feed`,
        ),
        isClick
          ? tile(`${(100 * found.prediction).toFixed(1)}%`, "chance of a click")
          : tile(found.prediction.toFixed(2), "predicted rating"),
        entry && h("div.why", {}, reasons({ ...entry, reason: "Nothing in their history leads to it." })),
      ),
      related.items.length
        ? board(related, { from: "From the new item", heading: "Its neighbours" })
        : h("p.empty", {}, `${model.name} finds nothing to go on in this item. Add facts that other items have too.`),
    ];
  }

  return {
    name: "New item",
    hint: "Click an item to add it to the history.",
    pick: reader.add,
    draw: () => Promise.all([reader.controls().then((controls) => [...controls, form]), verdict()]),
  };
}

const tile = (figure, meaning) => h("div.tile", {}, h("strong", {}, figure), h("small", {}, meaning));
