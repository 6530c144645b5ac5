// The command and the Python call for the page's choices.

import { quoted } from "../copying.js";
import { byId } from "../form.js";

/** Makes a link save the file. */
export function offer(link, file) {
  URL.revokeObjectURL(link.href);
  Object.assign(link, { href: URL.createObjectURL(file), download: file.name });
}

function flag([name, value]) {
  if (name === "header") return value === "true" ? "--header" : "--no-header";
  return `--${name.replaceAll("_", "-")} ${quoted(value)}`;
}

function argument([name, value]) {
  if (name === "header") return `header=${value === "true" ? "True" : "False"}`;
  return `${name}=${name === "replicates" ? value : JSON.stringify(value)}`;
}

export function showSnippets(table, choices) {
  byId("snippets").hidden = !choices.sample;
  if (!choices.sample) return;
  const path = table.name.replace(/^[-~]/, "./$&"); // or it would be a flag, or a home folder
  const given = Object.entries(choices);
  byId("command").textContent = ["probserve compare", quoted(path), ...given.map(flag)].join(" ");
  byId("python").textContent = [
    "from probserve import tables\n",
    `ranking = tables.compare(${[JSON.stringify(path), ...given.map(argument)].join(", ")})`,
    'print(*ranking.to_pylist(), sep="\\n")',
  ].join("\n");
  byId("save").textContent = table.name;
  offer(byId("save"), table);
}
