// The server's routes, and its token.

const TOKEN = "hoplight-token";
const PATIENCE_MS = 60_000;
/** As many ids as keep an address well within what servers accept. */
const IDS_PER_REQUEST = 20;

/** The event on `window` that says that the server wants a token. */
export const LOCKED = "hoplight-locked";

/** The title of each item that any answer has held, so that a click shows at once, even with no network. */
export const titles = new Map();

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(path, { ...request, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  // A token that may only ask or only send events gets a 403.
  if (response.status === 401 || (response.status === 403 && hasToken())) dispatchEvent(new Event(LOCKED));
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.error ?? `The server answered ${response.status}.`);
}

export const get = (route, parameters) => call(`v1/${route}?${new URLSearchParams(parameters)}`);
export const post = (route, body) => call(`v1/${route}`, body);

export async function getItems(parameters) {
  const found = await get("items", parameters);
  for (const card of found.items) titles.set(card.item, card.title);
  return found;
}

/** The title and facts of each id that the model knows. With a `context`, each also says whether it `fits`. */
export async function getCards(ids, context) {
  const requests = [];
  for (let start = 0; start < ids.length; start += IDS_PER_REQUEST) {
    const parameters = ids.slice(start, start + IDS_PER_REQUEST).map((id) => ["item", id]);
    requests.push(getItems(context ? [...parameters, ["context", context]] : parameters));
  }
  return (await Promise.all(requests)).flatMap((found) => found.items);
}

export async function withCards(entries, context) {
  const ids = entries.map((entry) => entry.item);
  const cards = await getCards(ids, context);
  return entries.map((entry) => ({ ...entry, ...cards.find((card) => card.item === entry.item) }));
}

export async function recommend(query) {
  const answer = await post("recommend", { ...query, explain: true });
  return { ...answer, items: await withCards(answer.items, query.context) };
}
