// Whose feed it is: a user, a history clicked together, or both. The feed and the new item share one.

import { get } from "./api.js";
import { chip, choice, h } from "./dom.js";

const LATEST = 6;

export function createReader(model, redraw) {
  let user = model.example_users[0] ?? "";
  let added = [];

  function become(next) {
    [user, added] = [next.trim(), []];
    redraw();
  }

  function remove(card) {
    added = added.filter((other) => other.item !== card.item);
    redraw();
  }

  return {
    query: () => ({ user: user || undefined, history: added.map((card) => card.item) }),

    add(card) {
      added = [...added.filter((other) => other.item !== card.item), card];
      redraw();
    },

    async controls() {
      const known = user ? await get("history", { user }) : { items: [], count: 0 };
      const earlier = known.count - LATEST;
      const field = h("input", { value: user, placeholder: "User id", ariaLabel: "User id" });
      field.onchange = () => become(field.value);
      const chips = [
        earlier > 0 && h("li.quiet", {}, `${earlier} earlier`),
        ...known.items.slice(-LATEST).map((card) => chip(card.title)),
        ...added.map((card) => chip(card.title, () => remove(card))),
      ];
      const isBlank = !known.count && !added.length;
      return [
        h(
          "div.line",
          {},
          h("h2", {}, "Who"),
          field,
          model.example_users.map((one) => choice(one === user, () => become(one), one)),
          choice(!user, () => become(""), "A new visitor"),
        ),
        h(
          "div.line",
          {},
          h("h2", {}, "Liked"),
          h("ul.chips", {}, isBlank ? h("li.quiet", {}, "Nothing yet. Click items in the catalogue.") : chips),
        ),
      ];
    },
  };
}
