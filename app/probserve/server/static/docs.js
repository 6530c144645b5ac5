import { BASE } from "./service.js";

const spec = await (await fetch(`${BASE}/openapi.json`)).json();
// Only the browser is sure to know the prefix that a proxy has put the service under.
spec.servers = [{ url: BASE }];
SwaggerUIBundle({ spec, dom_id: "#reference", deepLinking: true, filter: true });
