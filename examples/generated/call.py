"""Calls the service through a client made by openapi-python-client. See docs/clients.md."""

import os
import sys

from probserve_client import AuthenticatedClient
from probserve_client.api.glm import glm_poisson
from probserve_client.api.model import model_fit
from probserve_client.api.pdf import pdf_gamma, pdf_gamma_grad
from probserve_client.api.sf import sf_poisson
from probserve_client.models import (
    GlmPoissonRequest,
    ModelFitRequest,
    PdfGammaGradRequest,
    PdfGammaRequest,
    SfPoissonRequest,
    TensorInput,
    TensorInputs,
)

client = AuthenticatedClient(base_url=sys.argv[1], token=os.environ.get("API_KEY", "none"))
one = TensorInput(data=[1])

# One alpha for each row. JSON has no NaN or infinity, so they travel as strings.
sample = TensorInput(shape=[2, 2], data=[1, "NaN", 2, -1])
request = PdfGammaRequest(sample=sample, alpha=TensorInput(data=[1, 2]), beta=one, is_log=True)
print("density", *map(float, pdf_gamma.sync(client=client, body=request).density.data))

request = PdfGammaGradRequest(sample=TensorInput(data=[2, 3]), alpha=one, beta=one, is_log=True)
print("gradient", *pdf_gamma_grad.sync(client=client, body=request).gradients.beta.data)

request = SfPoissonRequest(sample=TensorInput(data=[1, 2]), lam=one, inclusive=True)
print("tail", *sf_poisson.sync(client=client, body=request).probability.data)

# An intercept, and the effect of a treatment that the last two counts had.
design = TensorInput(shape=[4, 2], data=[1, 0, 1, 0, 1, 1, 1, 1])
request = GlmPoissonRequest(sample=TensorInput(data=[1, 3, 8, 8]), design=design)
print("coefficients", *glm_poisson.sync(client=client, body=request).coefficients.data)

data = TensorInputs()
data["y"] = TensorInput(data=[1, 5])
request = ModelFitRequest(model="parameter m > 0; y ~ poisson(m)", data=data)
print("estimate", *model_fit.sync(client=client, body=request).parameters["m"].data)

request = PdfGammaRequest(sample=one, alpha=one, beta=TensorInput(data=[-1]))
problem = pdf_gamma.sync(client=client, body=request)
print("refused", problem.status, problem.field)
