// Swagger UI on the service's OpenAPI document, with the changes that a browser needs.

import { BASE } from "./service.js";

const FILTER_HINT = "Filter, such as: fit gamma";

const spec = await (await fetch(`${BASE}/openapi.json`)).json();
// Only the browser is sure to know the prefix that a proxy has put the service under.
spec.servers = [{ url: BASE }];

// For generators' sake a CSV body is a file upload, which has no example. Offer it as text first.
for (const { post } of Object.values(spec.paths)) {
  const upload = post?.requestBody.content["application/octet-stream"];
  if (!upload) continue;
  const text = { schema: { type: "string" }, example: upload.example };
  post.requestBody.content = { "text/csv": text, ...post.requestBody.content };
}

/** The operations whose path, id and summary have every word. Swagger UI's own filter reads only tags. */
function opsFilter(byTag, phrase) {
  const words = phrase.toLowerCase().split(/\s+/);
  const matches = (each) => {
    const { operationId, summary } = spec.paths[each.get("path")][each.get("method")];
    const text = `${each.get("path")} ${operationId} ${summary}`;
    return words.every((word) => text.toLowerCase().includes(word));
  };
  return byTag
    .map((tag) => tag.update("operations", (operations) => operations.filter(matches)))
    .filter((tag) => tag.get("operations").size);
}

/** Swagger UI has no setting for its "Filter by tag". */
function FilterContainer(Original, { React: { createElement } }) {
  const ref = (box) => box?.querySelector("input")?.setAttribute("placeholder", FILTER_HINT);
  return (props) => createElement("div", { ref }, createElement(Original, props));
}

const plugins = [() => ({ fn: { opsFilter }, wrapComponents: { FilterContainer } })];
SwaggerUIBundle({ spec, plugins, dom_id: "#reference", deepLinking: true, filter: true });
