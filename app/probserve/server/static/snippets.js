// A call as text to copy. The key is named, never shown.

import { BASE } from "./service.js";

const byId = (id) => document.getElementById(id);
const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
const json = (value) => JSON.stringify(value).replace(/[,:]/g, "$& ");

function curl(name, fields, hasKey) {
  return [
    `curl ${quoted(`${BASE}/v1/pdf/${name}/grad`)}`,
    ...(hasKey ? ['-H "Authorization: Bearer $API_KEY"'] : []),
    `-d ${quoted(json(fields))}`,
  ].join(" \\\n  ");
}

function python(name, { sample, ...rest }, hasKey) {
  const literal = (value) => (value === true ? "True" : json(value));
  const named = Object.entries(rest).map(([key, value]) => `${key}=${literal(value)}`);
  const key = hasKey ? ', api_key=os.environ["API_KEY"]' : "";
  return [
    `${hasKey ? "import os\n" : ""}import probserve\n`,
    `client = probserve.Client(${JSON.stringify(BASE)}${key})`,
    `result = client.pdf_grad(${[json(name), json(sample), ...named].join(", ")})`,
    "print(result.density, result.gradients)",
  ].join("\n");
}

export function showSnippets(name, fields, hasKey) {
  byId("curl").textContent = curl(name, fields, hasKey);
  byId("python").textContent = python(name, fields, hasKey);
}

async function copy(source) {
  getSelection().selectAllChildren(source);
  // The clipboard's API is missing from pages served over plain HTTP.
  if (!navigator.clipboard) return document.execCommand("copy");
  return navigator.clipboard.writeText(source.textContent).then(
    () => true,
    () => false,
  );
}

for (const button of document.querySelectorAll("[data-copies]")) {
  const usualText = button.textContent;
  let timer;
  button.onclick = async () => {
    const isCopied = await copy(byId(button.dataset.copies));
    button.textContent = isCopied ? "Copied" : "Not copied. Copy the selected text.";
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = usualText), isCopied ? 1500 : 5000);
  };
}
