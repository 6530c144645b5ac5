// Calls the service through a client made by openapi-generator's typescript-fetch.
// See docs/clients.md.

import { Configuration, PdfApi, ProblemFromJSON, ResponseError } from "./client-ts";

async function main(basePath: string) {
  const api = new PdfApi(new Configuration({ basePath, accessToken: process.env.API_KEY }));
  const one = { data: [1] };

  // One alpha for each row. JSON has no NaN or infinity, so they travel as strings.
  const sample = { shape: [2, 2], data: [1, "NaN", 2, -1] };
  const { density } = await api.pdfGamma({
    pdfGammaRequest: { sample, alpha: { data: [1, 2] }, beta: one, isLog: true },
  });
  console.log("density", density.data.map(Number).join(" "));

  const { gradients } = await api.pdfGammaGrad({
    pdfGammaGradRequest: { sample: { data: [2, 3] }, alpha: one, beta: one, isLog: true },
  });
  console.log("gradient", gradients.beta?.data.join(" "));

  try {
    await api.pdfGamma({ pdfGammaRequest: { sample: one, alpha: one, beta: { data: [-1] } } });
  } catch (error) {
    if (!(error instanceof ResponseError)) throw error;
    const problem = ProblemFromJSON(await error.response.json());
    console.log(`refused ${problem.status} ${problem.field}`);
  }
}

main(process.argv[2]);
