// Who asks: a user, or a stranger with attributes. And for a feed, what they have liked.

import { append, go, removeAt, withPrefix } from "./address.js";
import { get } from "./api.js";
import { useRemote } from "./remote.js";
import { ItemChips, Search } from "./search.js";
import { Chip, Chips, Choice, html, Line, number, useTyped } from "./ui.js";

const ATTRIBUTE = "who.";
const LATEST = 4;

/** The request's fields for whoever the address names. An empty `user` there is a stranger. */
export function askerIn(address, defaultUser = "") {
  const user = address.get("user") ?? defaultUser;
  if (user) return { user };
  const attributes = withPrefix(address, ATTRIBUTE);
  return Object.keys(attributes).length ? { user_attributes: attributes } : {};
}

/** The same, with the likes that were added by hand. A feed starts with an example user. */
export const feedAskerIn = (address, model) => ({
  ...askerIn(address, model.example_users[0]),
  history: address.getAll("history"),
});

/** `attributes` has the values that a stranger can be given, and `examples` some users to suggest. */
export function Who({ attributes, examples, asker }) {
  const user = asker.user ?? "";
  const [typed, setTyped] = useTyped(user);
  const become = (next) => go({ user: next.trim(), history: null });
  return html`
    <${Line} name="Who">
      <input
        class="user"
        aria-label="User id"
        placeholder="User id"
        list="example-users"
        value=${typed}
        onInput=${(event) => setTyped(event.currentTarget.value)}
        onChange=${(event) => become(event.currentTarget.value)}
      />
      <datalist id="example-users">${examples.map((one) => html`<option value=${one} />`)}</datalist>
      <${Choice} isChosen=${!user} onClick=${() => become("")}>A new visitor<//>
      ${
        !user &&
        Object.entries(attributes).map(
          ([name, values]) =>
            html`<${Attribute} name=${name} values=${values} chosen=${asker.user_attributes?.[name]} />`,
        )
      }
    <//>
  `;
}

function Attribute({ name, values, chosen }) {
  const choices = chosen && !values.includes(chosen) ? [chosen, ...values] : values;
  const choose = (event) => go({ [ATTRIBUTE + name]: event.currentTarget.value || null });
  return html`
    <select aria-label=${name} value=${chosen ?? ""} onChange=${choose}>
      <option value="">Any ${name}</option>
      ${choices.map((value) => html`<option value=${value}>${value}</option>`)}
    </select>
  `;
}

export const like = (item) => append("history", item);

export function Liked({ asker }) {
  const load = async () => (asker.user ? get("history", { user: asker.user }) : undefined);
  const stored = useRemote([asker.user], load, { refreshes: true });
  const known = (!stored.isLoading && stored.data) || { items: [], count: 0 };
  return html`
    <${Line} name="Liked">
      <${Search} label="Add an item" onPick=${like} />
      <${Chips}>
        ${known.count > LATEST && html`<li class="quiet">${number(known.count - LATEST)} earlier</li>`}
        ${known.items.slice(-LATEST).map((card) => html`<${Chip} text=${card.title} />`)}
        <${ItemChips} ids=${asker.history} onRemove=${(index) => removeAt("history", index)} />
      <//>
    <//>
  `;
}
