// A call as text to copy. The key is named, never shown.

import { BASE } from "./service.js";

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
const json = (value) => JSON.stringify(value).replace(/[,:]/g, "$& ");

export function curl(name, fields, hasKey) {
  return [
    `curl ${quoted(`${BASE}/v1/pdf/${name}/grad`)}`,
    ...(hasKey ? ['-H "Authorization: Bearer $API_KEY"'] : []),
    `-d ${quoted(json(fields))}`,
  ].join(" \\\n  ");
}

export function python(name, { sample, ...rest }, hasKey) {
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
