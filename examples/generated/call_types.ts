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

  const tail = await client.POST("/v1/sf/poisson", {
    body: { sample: { data: [1, 2] }, lam: one, inclusive: true },
  });
  console.log("tail", tail.data?.probability.data.join(" "));

  // An intercept, and the effect of a treatment that the last two counts had.
  const design = { shape: [4, 2], data: [1, 0, 1, 0, 1, 1, 1, 1] };
  const regression = await client.POST("/v1/glm/poisson", {
    body: { sample: { data: [1, 3, 8, 8] }, design },
  });
  console.log("coefficients", regression.data?.coefficients.data.join(" "));

  const fit = await client.POST("/v1/model/fit", {
    body: { model: "parameter m > 0; y ~ poisson(m)", data: { y: { data: [1, 5] } } },
  });
  console.log("estimate", fit.data?.parameters.m.data.join(" "));

  const { error } = await client.POST("/v1/pdf/gamma", {
    body: { sample: one, alpha: one, beta: { data: [-1] } },
  });
  console.log(`refused ${error?.status} ${error?.field}`);
}

main(process.argv[2]);
