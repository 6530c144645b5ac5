// The page's state in its address: the form's named inputs, which leave out the key, and the axis.

const DELAY = 300; // browsers ignore a page that rewrites its address too often
const form = document.getElementById("controls");
let timer;

export function writeAddress({ axis, mark }) {
  const query = new URLSearchParams(new FormData(form));
  if (!mark.isChosen) query.set("follow", "true");
  for (const end of axis ?? []) query.append("axis", end);
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(null, "", `?${query}`), DELAY);
}

export function readAddress() {
  const query = new URLSearchParams(location.search);
  const isLog = query.get("is_log") ?? "";
  if (/^(true|1)$/i.test(isLog)) query.set("is_log", "true");
  if (/^(false|0)$/i.test(isLog)) query.delete("is_log");
  return query;
}

/** What the address asks for and the form does not now hold, as in a misspelt parameter. */
export function unmet(query) {
  const held = new FormData(form);
  return [...new Set(query.keys())]
    .filter((name) => name !== "axis" && name !== "follow")
    .filter((name) => query.getAll(name).join() !== held.getAll(name).join())
    .map((name) => `${name}=${query.getAll(name)}`);
}
