// The tab that scores an item which does not exist yet.

import { go, withPrefix } from "./address.js";
import { get, post, withCards } from "./api.js";
import { Board, Why } from "./board.js";
import { useRemote } from "./remote.js";
import { Columns, count, html, Line, Loaded, number, useTyped } from "./ui.js";
import { useId } from "./vendor/hooks.js";
import { feedAskerIn, Liked, Who } from "./who.js";

const FIELD = "draft.";
const TYPING_PAUSE_MS = 150;

export function DraftTab({ model, address }) {
  const { user, history } = feedAskerIn(address, model);
  const asker = { user, history };
  const draft = withPrefix(address, FIELD);
  const hasDraft = Object.keys(draft).length > 0;

  async function load() {
    if (!hasDraft) return undefined;
    const verdict = await post("preview", { ...asker, draft });
    return { ...verdict, related: await withCards(verdict.related) };
  }

  const remote = useRemote([asker, draft], load);
  const controls = html`
    <${Who} attributes=${{}} examples=${model.example_users} asker=${asker} />
    <${Liked} asker=${asker} />
    <${DraftForm} attributes=${model.attributes} draft=${draft} />
  `;
  return html`
    <${Columns} controls=${controls}>
      ${
        hasDraft
          ? html`<${Loaded} remote=${remote}>${(verdict) => html`<${Verdict} model=${model} verdict=${verdict} />`}<//>`
          : html`<p class="empty">
              Nobody has clicked a new item, so it is scored from what it is. Nothing is stored.
            </p>`
      }
    <//>
  `;
}

function DraftForm({ attributes, draft }) {
  function submit(event) {
    event.preventDefault();
    const fields = [...new FormData(event.currentTarget)];
    go(Object.fromEntries(fields.map(([name, text]) => [name, text.trim() || null])));
  }

  const [title, setTitle] = useTyped(draft.title ?? "");
  return html`
    <form class="draft" onSubmit=${submit}>
      <${Line} name="New">
        <input
          name=${`${FIELD}title`}
          aria-label="Title"
          placeholder="A title or a headline"
          required
          value=${title}
          onInput=${(event) => setTitle(event.currentTarget.value)}
        />
      <//>
      ${
        attributes.length > 0 &&
        html`
          <${Line} name="Facts">
            ${attributes.map((name) => html`<${Fact} name=${name} value=${draft[name] ?? ""} />`)}
          <//>
        `
      }
      <button class="primary">Score it</button>
    </form>
  `;
}

/** A field for one attribute. It suggests known values for what follows the last comma. */
function Fact({ name, value }) {
  const id = useId();
  const [text, setText] = useTyped(value);
  const earlier = text.match(/^.*,\s*/)?.[0] ?? "";
  const latest = text.slice(earlier.length);
  const suggestions = useRemote([name, latest], () => get("values", { attribute: name, q: latest }), {
    delayMs: TYPING_PAUSE_MS,
  });
  return html`
    <label class="fact"
      ><small>${name}</small
      ><input
        name=${FIELD + name}
        list=${id}
        autocomplete="off"
        maxlength="200"
        value=${text}
        onInput=${(event) => setText(event.currentTarget.value)}
    /></label>
    <datalist id=${id}>${suggestions.data?.values.map((one) => html`<option value=${earlier + one} />`)}</datalist>
  `;
}

function Verdict({ model, verdict }) {
  const [entry] = verdict.answer.items;
  const related = { items: verdict.related, source: model.name, skipped: [] };
  return html`
    ${verdict.unknown.map(
      ({ attribute, value, nearest }) => html`
        <p class="caution">No item has “${value}” under ${attribute}. ${nearest && `Did you mean “${nearest}”?`}</p>
      `,
    )}
    ${
      verdict.limitation
        ? html`<p class="empty limitation">${verdict.limitation}</p>`
        : html`
            <div class="verdict">
              <${Tile} figure=${verdict.rank ? `#${number(verdict.rank)}` : "Unranked"}>
                of ${count(verdict.of, "item")} in their feed
              <//>
              <${Prediction} kind=${verdict.kind} value=${verdict.prediction} />
              ${entry && html`<${Why} entry=${entry} />`}
            </div>
          `
    }
    ${related.items.length > 0 && html`<${Board} answer=${related} from="From the new item" heading="Its neighbours" />`}
  `;
}

/** A bare score says nothing that the rank does not, so it gets no tile. */
function Prediction({ kind, value }) {
  if (kind === "rating") return html`<${Tile} figure=${value.toFixed(2)}>predicted rating<//>`;
  const meaning = { click: "chance of a click, if shown", probability: "chance that they take it" }[kind];
  return meaning && html`<${Tile} figure=${`${Number((100 * value).toPrecision(2))}%`}>${meaning}<//>`;
}

const Tile = ({ figure, children }) =>
  html`<div class="tile"><strong>${figure}</strong><small>${children}</small></div>`;
