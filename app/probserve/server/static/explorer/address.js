// The page's state in its address: the form's named inputs, which leave out the key, and the axis.

import { byId, form } from "../form.js";

const DELAY = 300; // browsers ignore a page that rewrites its address too often
let timer;

export function writeAddress({ axis, mark }) {
  const query = new URLSearchParams(new FormData(form));
  if (!mark.isChosen) query.set("follow", "true");
  for (const end of axis ?? []) query.append("axis", end);
  const link = (byId("link").textContent = new URL(`?${query}`, location.href));
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(null, "", link), DELAY);
}

export function readAddress() {
  const query = new URLSearchParams(location.search);
  const isLog = query.get("is_log") ?? "";
  if (/^(true|1)$/i.test(isLog)) query.set("is_log", "true");
  if (/^(false|0)$/i.test(isLog)) query.delete("is_log");
  return query;
}

/** What the address asks in vain, under a name that is some input's, here or in another library. */
export function unmet(query, catalog) {
  const held = new FormData(form);
  const inputs = catalog.flatMap(({ names }) => names);
  const known = new Set(["distribution", "is_log", "lambda", ...inputs]);
  return [...new Set(query.keys())]
    .filter((name) => known.has(name.toLowerCase()))
    .filter((name) => query.getAll(name).join() !== held.getAll(name).join())
    .map((name) => `${name}=${query.getAll(name)}`);
}
