// The page: its tabs, its catalogue, and the view in front.

import { get } from "./api.js";
import { byId, choice, count, fill, h, summary } from "./dom.js";
import { draftView } from "./draft.js";
import { createReader } from "./reader.js";
import { feedView, relatedView, sessionView } from "./views.js";

const TYPING_PAUSE_MS = 120;
let views = [];
let view;

function report(error) {
  Object.assign(byId("problem"), { hidden: !error, textContent: error?.message ?? "" });
}

/** Shows only the latest call's result, in whatever order the answers come. */
function latest(region, fetchResult, show) {
  let newest = 0;
  return async () => {
    const own = ++newest;
    region.ariaBusy = "true";
    const [result, error] = await fetchResult().then(
      (value) => [value],
      (failure) => [undefined, failure],
    );
    if (own !== newest) return;
    if (!error) show(result);
    report(error);
    region.ariaBusy = "false";
  };
}

const redraw = latest(
  document.querySelector("main"),
  () => view.draw(),
  ([question, answer]) => {
    fill(byId("question"), question);
    fill(byId("answer"), answer);
  },
);

function list({ items }) {
  const entry = (card) =>
    h(
      "li",
      {},
      h("button.name", { onclick: () => view.pick(card) }, h("strong", {}, card.title), h("small", {}, summary(card))),
    );
  fill(byId("catalogue"), items.length ? items.map(entry) : h("li.quiet", {}, "Nothing matches."));
}

function open(next) {
  view = next;
  byId("hint").textContent = view.hint;
  fill(
    byId("tabs"),
    views.map((one) => choice(one === view, () => open(one), one.name)),
  );
  redraw();
}

async function start() {
  const model = await get("model");
  const popular = await get("items");
  const [first] = popular.items;
  const sizes = [count(model.items, "item"), model.users && count(model.users, "user")].filter(Boolean);
  fill(byId("about"), h("strong", { title: `Version ${model.version}` }, model.name), sizes.join(" · "));
  Object.assign(byId("notice"), { hidden: !model.notice, textContent: model.notice });
  list(popular);

  const search = latest(byId("catalogue"), () => get("items", { q: byId("search").value }), list);
  let typing;
  byId("search").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_PAUSE_MS);
  };

  const reader = createReader(model, redraw);
  views = [
    feedView(reader),
    sessionView(first, redraw),
    relatedView(model, first, redraw),
    draftView(model, reader, redraw),
  ];
  open(views[{ next: 1, related: 2 }[model.task] ?? 0]);
}

start().catch(report);
