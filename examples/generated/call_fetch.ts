// Calls the service through a client made by openapi-generator's typescript-fetch.
// See docs/clients.md.

import { Configuration, ProblemFromJSON, ResponseError } from "./client-ts";
import { GlmApi, ModelApi, PdfApi, SfApi } from "./client-ts";

async function main(basePath: string) {
  const configuration = new Configuration({ basePath, accessToken: process.env.API_KEY });
  const api = new PdfApi(configuration);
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

  const { probability } = await new SfApi(configuration).sfPoisson({
    sfPoissonRequest: { sample: { data: [1, 2] }, lam: one, inclusive: true },
  });
  console.log("tail", probability.data.join(" "));

  // An intercept, and the effect of a treatment that the last two counts had.
  const design = { shape: [4, 2], data: [1, 0, 1, 0, 1, 1, 1, 1] };
  const { coefficients } = await new GlmApi(configuration).glmPoisson({
    glmPoissonRequest: { sample: { data: [1, 3, 8, 8] }, design },
  });
  console.log("coefficients", coefficients.data.join(" "));

  const { parameters } = await new ModelApi(configuration).modelFit({
    modelFitRequest: { model: "parameter m > 0; y ~ poisson(m)", data: { y: { data: [1, 5] } } },
  });
  console.log("estimate", parameters.m.data.join(" "));

  try {
    await api.pdfGamma({ pdfGammaRequest: { sample: one, alpha: one, beta: { data: [-1] } } });
  } catch (error) {
    if (!(error instanceof ResponseError)) throw error;
    const problem = ProblemFromJSON(await error.response.json());
    console.log(`refused ${problem.status} ${problem.field}`);
  }
}

main(process.argv[2]);
