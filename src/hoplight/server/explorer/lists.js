// The tabs whose answer is a ranked list.

import { append, go, removeAt } from "./address.js";
import { get, post, recommend } from "./api.js";
import { Board } from "./board.js";
import { useRemote } from "./remote.js";
import { Rules, rulesIn } from "./rules.js";
import { ItemChips, Search } from "./search.js";
import { Chips, Choice, Columns, html, Line, Loaded } from "./ui.js";
import { useRef } from "./vendor/hooks.js";
import { askerIn, feedAskerIn, like, Liked, Who } from "./who.js";

/** How far down the list without rules an item is looked for, to say where it came from. */
const PLAIN_DEPTH = 100;

const idsOf = (answer) => answer.items.map((entry) => entry.item);

export function FeedTab({ model, address }) {
  const asker = feedAskerIn(address, model);
  const pick = { label: "Like", apply: like };
  const board = { task: "feed", from: "From what they liked", heading: "Their feed", pick };
  return html`
    <${ListTab} model=${model} address=${address} query=${asker} board=${board}>
      <${Who} attributes=${model.user_attributes} examples=${model.example_users} asker=${asker} />
      <${Liked} asker=${asker} />
    <//>
  `;
}

export function SessionTab(props) {
  const pick = { label: "Click", apply: (item) => append("session", item, { mayRepeat: true }) };
  const board = { task: "next", from: "From this session", heading: "The next click", pick };
  return html`<${ItemsTab} ...${props} field="session" name="Clicks" board=${board} />`;
}

export function BasketTab(props) {
  const pick = { label: "Add to the basket", apply: (item) => append("basket", item) };
  const board = { task: "basket", from: "From this basket", heading: "Goes with the basket", pick };
  return html`<${ItemsTab} ...${props} field="basket" name="Basket" board=${board} />`;
}

/** A tab that asks about several items, which are in the request's `field`. */
function ItemsTab({ model, address, field, name, board }) {
  const asker = askerIn(address);
  const items = address.getAll(field);
  return html`
    <${ListTab} model=${model} address=${address} query=${{ ...asker, [field]: items }} board=${board}>
      <${Who} attributes=${model.user_attributes} examples=${model.example_users} asker=${asker} />
      <${Line} name=${name}>
        <${Search} label="Add an item" onPick=${board.pick.apply} />
        <${Chips}><${ItemChips} ids=${items} onRemove=${(index) => removeAt(field, index)} /><//>
        <${Choice} onClick=${() => go({ [field]: null })}>Start again<//>
      <//>
    <//>
  `;
}

export function RelatedTab({ model, address }) {
  const asker = askerIn(address);
  const item = address.get("item") ?? model.mostPopular?.item;
  // A model that takes no context gets the nearest thing, a filter.
  const parameter = model.takes_context ? "context" : "within";
  const valueOf = (one) => (model.takes_context ? one.context : one.where);
  const value = address.get(parameter);
  const contexts = useRemote(item, async () => (await get("contexts", { item })).contexts.filter(valueOf));
  const choices = contexts.isLoading ? [] : (contexts.data ?? []);
  const chosen = choices.find((one) => valueOf(one) === value);

  const startFrom = (next) => go({ item: next, [parameter]: null });
  const query = { ...asker, item, ...(value && (model.takes_context ? { context: value } : { where: [value] })) };
  const board = {
    task: "related",
    from: "From this item",
    heading: "Related items",
    pick: { label: "Start from", apply: startFrom },
    context: chosen ? `${chosen.relation} ${chosen.name}`.trim() : value,
  };
  return html`
    <${ListTab} model=${model} address=${address} query=${query} board=${board}>
      <${Who} attributes=${model.user_attributes} examples=${model.example_users} asker=${asker} />
      <${Line} name="Item">
        <${Search} label="Find an item" onPick=${startFrom} />
        <${Chips}><${ItemChips} ids=${[item]} /><//>
      <//>
      ${
        (choices.length > 0 || value) &&
        html`
          <${Line} name=${model.takes_context ? "Context" : "Within"}>
            <div class="chips">
              <${Choice} isChosen=${!value} onClick=${() => go({ item, [parameter]: null })}>None<//>
              ${choices.map(
                (one) => html`
                  <${Choice} isChosen=${one === chosen} onClick=${() => go({ item, [parameter]: valueOf(one) })}>
                    <small>${one.relation}</small> ${one.name}
                  <//>
                `,
              )}
            </div>
          <//>
        `
      }
    <//>
  `;
}

/** Asks `query` under the address's rules. Its children are the controls that make the query. */
function ListTab({ model, address, query, board, children }) {
  const rules = rulesIn(address);
  const hasRules = Object.keys(rules).length > 0;
  const where = [...(query.where ?? []), ...(rules.where ?? [])];
  const request = { ...query, ...rules, ...(where.length && { where }) };

  async function load() {
    const withoutRules = hasRules ? post("recommend", { ...query, k: PLAIN_DEPTH }).then(idsOf) : undefined;
    const [answer, plain] = await Promise.all([recommend(request), withoutRules]);
    return { answer, plain };
  }

  function sourceOf({ source }) {
    const standsIn = source === model.name && !model.tasks.includes(board.task);
    return standsIn ? `${source}, not fitted for this question` : source;
  }

  const remote = useRemote(request, load, { refreshes: true });
  const previous = usePreviousList(remote.data && idsOf(remote.data.answer));
  const rulesPanel = html`<${Rules} model=${model} address=${address} request=${request} />`;
  return html`
    <${Columns} controls=${children} extra=${rulesPanel}>
      <${Loaded} remote=${remote}>
        ${({ answer, plain }) => html`
          ${
            answer.source?.startsWith("fallback") &&
            html`<p class="caution">${model.name} has nothing to go on here, so the fallback lists what is popular.</p>`
          }
          ${plain && html`<p class="caution">${effectOfRules(idsOf(answer), plain)}</p>`}
          <${Board} ...${board} answer=${answer} source=${sourceOf(answer)} before=${plain ?? previous} />
        `}
      <//>
    <//>
  `;
}

/** The last list that differed from this one, so that a refresh does not wipe the marks of what moved. */
function usePreviousList(ids) {
  const lists = useRef({});
  if (ids && JSON.stringify(ids) !== JSON.stringify(lists.current.latest))
    lists.current = { latest: ids, previous: lists.current.latest };
  return lists.current.previous;
}

function effectOfRules(listed, plain) {
  const top = plain.slice(0, listed.length);
  if (listed.length && listed.every((item, index) => item === top[index])) return "The rules move none of these items.";
  const broughtIn = listed.filter((item) => !top.includes(item)).length;
  return `The rules bring in ${broughtIn} of these ${listed.length} items. Arrows compare with the list without rules.`;
}
