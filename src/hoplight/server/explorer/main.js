// The page: its token, its tabs, and the tab in front.

import { linkTo, useAddress } from "./address.js";
import { get, getItems, hasToken, LOCKED, setToken } from "./api.js";
import { DraftTab } from "./draft.js";
import { BasketTab, FeedTab, RelatedTab, SessionTab } from "./lists.js";
import { PlacementsTab } from "./placements.js";
import { useRemote } from "./remote.js";
import { count, html, Loaded } from "./ui.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import { render } from "./vendor/preact.js";

/** Where a tab answers a task, it has the task's name. */
const TABS = new Map([
  ["feed", { name: "Feed", Tab: FeedTab }],
  ["next", { name: "Next click", Tab: SessionTab }],
  ["basket", { name: "Basket", Tab: BasketTab }],
  ["related", { name: "Related", Tab: RelatedTab }],
  ["new", { name: "New item", Tab: DraftTab }],
  ["placements", { name: "Placements", Tab: PlacementsTab }],
]);

function Page() {
  const [isLocked, setLocked] = useState(false);
  useLayoutEffect(() => addEventListener(LOCKED, () => setLocked(true)), []);
  return isLocked ? html`<${Unlock} onDone=${() => setLocked(false)} />` : html`<${Explorer} />`;
}

function Unlock({ onDone }) {
  const field = useRef();
  useLayoutEffect(() => field.current.focus(), []);

  function submit(event) {
    event.preventDefault();
    setToken(field.current.value);
    onDone();
  }

  return html`
    <form id="unlock" class="panel" onSubmit=${submit}>
      <label>
        This server needs its token.
        <input ref=${field} type="password" autocomplete="current-password" pattern="[!-~]+" required />
      </label>
      ${hasToken() && html`<p class="problem" role="alert">That token is wrong. It is the server's HOPLIGHT_TOKEN.</p>`}
      <button class="primary">Unlock</button>
    </form>
  `;
}

async function loadModel() {
  const [model, popular] = await Promise.all([get("model"), getItems({ k: 1 })]);
  return { ...model, mostPopular: popular.items[0] };
}

function Explorer() {
  const address = useAddress();
  const remote = useRemote("model", loadModel);
  const model = remote.data;
  if (!model) return html`<${Loaded} remote=${remote} />`;

  const front = [address.get("tab"), model.task, "feed"].find((id) => TABS.has(id));
  const sizes = [count(model.items, "item"), model.users && count(model.users, "user")].filter(Boolean);
  return html`
    <header>
      <h1><img src="explorer/icon.svg" alt="" width="28" height="28" />Hoplight</h1>
      <nav aria-label="Questions">
        ${[...TABS].map(
          ([id, { name }]) => html`<a href=${linkTo({ tab: id })} aria-current=${id === front && "page"}>${name}</a>`,
        )}
      </nav>
      <p id="about"><strong title=${`Version ${model.version}`}>${model.name}</strong> ${sizes.join(" · ")}</p>
    </header>
    <main>
      <${TABS.get(front).Tab} model=${model} address=${address} />
      ${model.notice && html`<p id="notice" class="quiet">${model.notice}</p>`}
    </main>
  `;
}

render(html`<${Page} />`, document.body);
