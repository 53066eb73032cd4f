// The server's routes, and its token.

import { byId } from "./dom.js";

const TOKEN = "hoplight-token";
let unlocking;

function askForToken() {
  const dialog = byId("unlock");
  unlocking ??= new Promise((resolve) => {
    dialog.onclose = () => {
      const field = dialog.querySelector("input");
      if (field.validity.valid) sessionStorage.setItem(TOKEN, field.value);
      field.value = "";
      unlocking = undefined;
      resolve();
    };
    dialog.showModal();
  });
  return unlocking;
}

async function call(path, body) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) }).catch(
    () => {
      throw new Error("The server does not answer. Is it still running?");
    },
  );
  if (response.status === 401) return askForToken().then(() => call(path, body));
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server answered ${response.status}.`);
  return answer;
}

export const get = (route, parameters) => call(`v1/${route}?${new URLSearchParams(parameters)}`);
export const post = (route, body) => call(`v1/${route}`, body);

/** The items, each with its title and facts. */
export async function withCards(items) {
  const cards = items.length
    ? (
        await get(
          "items",
          items.map(({ item }) => ["item", item]),
        )
      ).items
    : [];
  return items.map((entry) => ({ ...entry, ...cards.find((card) => card.item === entry.item) }));
}

export async function recommend(query) {
  const answer = await post("recommend", { ...query, explain: true });
  return { ...answer, items: await withCards(answer.items) };
}
