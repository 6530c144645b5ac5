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

/** The operations whose path, id, summary and tag have every word. Swagger UI reads only tags. */
function opsFilter(byTag, phrase) {
  const words = phrase.toLowerCase().split(/\s+/);
  const matches = (each) => {
    const { operationId, summary, tags } = spec.paths[each.get("path")][each.get("method")];
    const text = `${each.get("path")} ${operationId} ${summary} ${tags}`;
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

/** Swagger UI would go on sending a file while it shows a text box, and the reverse. */
function setRequestContentType(original, { oas3Actions, oas3Selectors }) {
  return ({ value, pathMethod }) => {
    const before = oas3Selectors.requestContentType(...pathMethod);
    if (before && before !== value) {
      oas3Actions.setRetainRequestBodyValueFlag({ value: false, pathMethod });
      oas3Actions.setRequestBodyValue({ value: undefined, pathMethod });
    }
    return original({ value, pathMethod });
  };
}

const changes = {
  fn: { opsFilter },
  wrapComponents: { FilterContainer },
  statePlugins: { oas3: { wrapActions: { setRequestContentType } } },
};
SwaggerUIBundle({
  spec,
  dom_id: "#reference",
  plugins: [() => changes],
  deepLinking: true,
  filter: true,
  defaultModelsExpandDepth: 0,
});
