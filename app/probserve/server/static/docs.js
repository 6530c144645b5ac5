// Swagger UI on the service's OpenAPI document, with the changes that a browser needs.

import { BASE, get } from "./service.js";

const FILTER_HINT = "Filter, such as: fit gamma";

// The document's tags name the modules of generated clients, so only this page groups by job.
const JOBS = {
  "Find which distribution fits": ["compare", "goodness"],
  "Fit a distribution": ["fit", "loglik"],
  "Fit a regression": ["glm"],
  "Fit or sample a model": ["model"],
  "Score values by their density": ["pdf"],
  "Get tail probabilities": ["cdf", "sf"],
  "Set thresholds": ["quantile"],
  Simulate: ["draw"],
  "Do arithmetic": ["elementwise"],
  "Watch the server": ["status"],
};

// A new server takes seconds to run its examples, so the page opens without their replies.
const spec = await get("/static/outline.json");
const withReplies = get("/openapi.json");
// Only the browser is sure to know the prefix that a proxy has put the service under.
spec.servers = [{ url: BASE }];

const described = (family) => spec.tags.find(({ name }) => name === family)?.description ?? "";
spec.tags = Object.entries(JOBS).map(([name, families]) => ({
  name,
  description: families.map(described).join(" "),
}));
for (const [path, { get, post: operation = get }] of Object.entries(spec.paths)) {
  const family = path.startsWith("/v1/csv/") ? path.split("/")[3] : operation.tags[0];
  operation.family = family;
  operation.tags = [Object.keys(JOBS).find((job) => JOBS[job].includes(family)) ?? family];
}

// For generators' sake a CSV body is a file upload, which has no example. Offer it as text first.
for (const { post } of Object.values(spec.paths)) {
  const upload = post?.requestBody.content["application/octet-stream"];
  if (!upload) continue;
  const text = { schema: { type: "string" }, example: upload.example };
  post.requestBody.content = { "text/csv": text, ...post.requestBody.content };
  // Swagger UI ignores Execute while a required file is lacking. The server says what is wrong.
  post.requestBody.required = false;
}

/** The operations whose path, id, summary and family have every word. Swagger UI reads only tags. */
function opsFilter(byTag, phrase) {
  const words = phrase.toLowerCase().split(/\s+/);
  const matches = (each) => {
    const { operationId, summary, family } = spec.paths[each.get("path")][each.get("method")];
    const text = `${each.get("path")} ${operationId} ${summary} ${family}`;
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

/** The jobs start closed, so that the page opens quickly. A filter opens them. */
function isShown(original, system) {
  const isFiltered = () => system.layoutSelectors.currentFilter()?.length > 0;
  return (_, thing, usually) =>
    original(thing, usually || (thing[0] === "operations-tag" && isFiltered()));
}

/** The schemas that this part of the document refers to, directly or through others. */
function schemasOf(part, found = {}) {
  for (const [, name] of JSON.stringify(part).matchAll(/"#\/components\/schemas\/(\w+)"/g)) {
    if (!(name in found)) schemasOf((found[name] = spec.components.schemas[name]), found);
  }
  return found;
}

/** To show any part, Swagger UI would first take seconds over the whole document. */
function afterLoad({ fn }) {
  const { resolveSubtree } = fn;
  this.fn.resolveSubtree = async (_, place, options) => {
    const [section, path, method] = place;
    const paths = {};
    if (section === "paths") {
      const { responses } = (await withReplies.catch(() => spec)).paths[path][method];
      paths[path] = { [method]: { ...spec.paths[path][method], responses } };
    }
    const schemas = schemasOf([paths, spec.components.responses]);
    const part = { ...spec, paths, components: { ...spec.components, schemas } };
    return resolveSubtree(part, place, options);
  };
}

const changes = {
  afterLoad,
  fn: { opsFilter },
  wrapComponents: { FilterContainer },
  statePlugins: {
    oas3: { wrapActions: { setRequestContentType } },
    layout: { wrapSelectors: { isShown } },
  },
};
SwaggerUIBundle({
  spec,
  dom_id: "#reference",
  plugins: [() => changes],
  deepLinking: true,
  docExpansion: "none",
  filter: true,
  defaultModelsExpandDepth: -1,
});
