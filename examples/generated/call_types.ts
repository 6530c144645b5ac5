// Calls the service with types made by openapi-typescript, through openapi-fetch.
// See docs/clients.md.

import createClient from "openapi-fetch";
import type { paths } from "./probserve";

async function main(baseUrl: string) {
  const headers = { Authorization: `Bearer ${process.env.API_KEY}` };
  const client = createClient<paths>({ baseUrl, headers });
  const one = { data: [1] };

  // One alpha for each row. JSON has no NaN or infinity, so they travel as strings.
  const sample = { shape: [2, 2], data: [1, "NaN", 2, -1] };
  const batch = await client.POST("/v1/pdf/gamma", {
    body: { sample, alpha: { data: [1, 2] }, beta: one, is_log: true },
  });
  console.log("density", batch.data?.density.data.map(Number).join(" "));

  const slopes = await client.POST("/v1/pdf/gamma/grad", {
    body: { sample: { data: [2, 3] }, alpha: one, beta: one, is_log: true },
  });
  console.log("gradient", slopes.data?.gradients.beta?.data.join(" "));

  const { error } = await client.POST("/v1/pdf/gamma", {
    body: { sample: one, alpha: one, beta: { data: [-1] } },
  });
  console.log(`refused ${error?.status} ${error?.field}`);
}

main(process.argv[2]);
