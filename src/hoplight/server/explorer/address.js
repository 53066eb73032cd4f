// The page's whole state is in the address, after the #, so that reload, Back and a copied link all work.
// That part of an address is never sent to a server.

import { useEffect, useState } from "./vendor/hooks.js";

const current = () => new URLSearchParams(location.hash.slice(1));

/** The address's parameters. The component is drawn again when they change. */
export function useAddress() {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return current();
}

/** The address with these parameters replaced. A list repeats its parameter, and null removes one. */
export function linkTo(changes) {
  const parameters = current();
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values ?? []].flat()) parameters.append(name, value);
  }
  return `#${parameters}`;
}

export function go(changes) {
  location.hash = linkTo(changes);
}

/** Puts a value at the end of a parameter's list. Unless it `mayRepeat`, it leaves its earlier place. */
export function append(name, value, { mayRepeat = false } = {}) {
  const others = current()
    .getAll(name)
    .filter((other) => mayRepeat || other !== value);
  go({ [name]: [...others, value] });
}

export function removeAt(name, index) {
  go({ [name]: current().getAll(name).toSpliced(index, 1) });
}

/** Parameters such as `fact.genre=Comedy`, as `{genre: "Comedy"}`. */
export function withPrefix(address, prefix) {
  const entries = [...address].filter(([name]) => name.startsWith(prefix));
  return Object.fromEntries(entries.map(([name, value]) => [name.slice(prefix.length), value]));
}
