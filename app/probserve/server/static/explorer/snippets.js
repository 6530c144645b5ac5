// A call as text to copy. The key is named, never shown.

import { quoted } from "../copying.js";
import { byId } from "../form.js";
import { BASE, key } from "../service.js";

const SET_THE_KEY = "First set the variable API_KEY to your key";
const json = (value) => JSON.stringify(value).replace(/[,:]/g, "$& ");

function curl(name, fields) {
  return [
    `curl ${quoted(`${BASE}/v1/pdf/${name}/grad`)}`,
    ...(key() ? [`-H "Authorization: Bearer \${API_KEY:?${SET_THE_KEY}}"`] : []),
    `-d ${quoted(json(fields))}`,
  ].join(" \\\n  ");
}

function python(name, { sample, ...rest }) {
  const literal = (value) => (value === true ? "True" : json(value));
  const named = Object.entries(rest).map(([name, value]) => `${name}=${literal(value)}`);
  const withKey = key() && ', api_key=os.environ["API_KEY"]';
  return [
    `${key() && `# ${SET_THE_KEY}.\nimport os\n`}import probserve\n`,
    `client = probserve.Client(${JSON.stringify(BASE)}${withKey})`,
    `result = client.pdf_grad(${[json(name), json(sample), ...named].join(", ")})`,
    "print(result.density, result.gradients)",
  ].join("\n");
}

export function showSnippets(name, fields) {
  byId("curl").textContent = curl(name, fields);
  byId("python").textContent = python(name, fields);
}
