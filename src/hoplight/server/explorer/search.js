// Finding items in the catalogue, and showing the ones that were picked.

import { getCards, getItems, titles } from "./api.js";
import { useRemote } from "./remote.js";
import { Chip, html, number, summary } from "./ui.js";
import { useEffect, useId, useRef, useState } from "./vendor/hooks.js";

const PAGE = 30;
const TYPING_PAUSE_MS = 120;

async function findItems(text, pages) {
  const offsets = Array.from({ length: pages }, (_, page) => page * PAGE);
  const found = await Promise.all(offsets.map((offset) => getItems({ q: text, k: PAGE, offset })));
  return { items: found.flatMap((page) => page.items), total: found[0].total };
}

/** A combobox: one tab stop, in which the arrow keys move and Enter picks. */
export function Search({ label, onPick }) {
  const id = useId();
  const list = useRef();
  const [text, setText] = useState("");
  const [isOpen, setOpen] = useState(false);
  const [pages, setPages] = useState(1);
  const [active, setActive] = useState(0);
  const [isEnterPending, setEnterPending] = useState(false);
  const isWanted = isOpen || isEnterPending;
  const load = async () => (isWanted ? findItems(text, pages) : undefined);
  const found = useRemote([isWanted, text, pages], load, { delayMs: TYPING_PAUSE_MS });

  const options = (found.data?.items ?? []).map((card) => ({
    name: card.title,
    note: [card.item, summary(card)].filter(Boolean).join(" · "),
    choose() {
      onPick(card.item);
      restart("", false);
    },
  }));
  if (options.length < found.data?.total) {
    const note = `Showing ${number(options.length)} of ${number(found.data.total)}`;
    options.push({ name: "Show more", note, choose: () => setPages(pages + 1) });
  }

  useEffect(() => list.current?.children[active]?.scrollIntoView({ block: "nearest" }), [active]);
  // Enter means the match for all that was typed, which may still be on its way.
  useEffect(() => {
    if (!isEnterPending || found.isLoading) return;
    setEnterPending(false);
    options[active]?.choose();
  });

  function restart(nextText, nextOpen) {
    setText(nextText);
    setOpen(nextOpen);
    setPages(1);
    setActive(0);
    setEnterPending(false);
  }

  function onKeyDown(event) {
    if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") setOpen(false);
    else if (!isOpen) setOpen(true);
    else if (event.key === "Enter") setEnterPending(true);
    else if (event.key === "ArrowUp") setActive(Math.max(0, active - 1));
    else setActive(Math.max(0, Math.min(options.length - 1, active + 1)));
  }

  const status = found.error?.message ?? (found.data ? "Nothing matches." : "Searching…");
  return html`
    <div class="search">
      <input
        role="combobox"
        aria-label=${label}
        aria-expanded=${isOpen}
        aria-controls=${id}
        aria-activedescendant=${isOpen && options.length ? `${id}-${active}` : undefined}
        placeholder=${label}
        maxlength="200"
        autocomplete="off"
        value=${text}
        onInput=${(event) => restart(event.currentTarget.value, true)}
        onClick=${() => setOpen(true)}
        onBlur=${() => setOpen(false)}
        onKeyDown=${onKeyDown}
      />
      ${
        isOpen &&
        html`
          <ul id=${id} ref=${list} role="listbox" tabindex="-1" onMouseDown=${(event) => event.preventDefault()}>
            ${options.map(
              ({ name, note, choose }, index) => html`
                <li
                  id=${`${id}-${index}`}
                  role="option"
                  class="name"
                  aria-selected=${index === active}
                  onClick=${choose}
                >
                  <strong>${name}</strong><small>${note}</small>
                </li>
              `,
            )}
            ${!options.length && html`<li class="quiet" role="status">${status}</li>`}
          </ul>
        `
      }
    </div>
  `;
}

/** Gives each of these ids' titles, or the id until its title has come. */
export function useTitles(ids) {
  useRemote(ids, () => getCards(ids.filter((id) => !titles.has(id))));
  return (id) => titles.get(id) ?? id;
}

export function ItemChips({ ids, onRemove }) {
  const titleOf = useTitles(ids);
  return ids.map((id, index) => html`<${Chip} text=${titleOf(id)} onRemove=${onRemove && (() => onRemove(index))} />`);
}
