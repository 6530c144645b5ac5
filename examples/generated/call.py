"""Calls the service through a client made by openapi-python-client. See docs/clients.md."""

import os
import sys

from probserve_client import AuthenticatedClient
from probserve_client.api.pdf import pdf_gamma, pdf_gamma_grad
from probserve_client.models import PdfGammaGradRequest, PdfGammaRequest, TensorInput

client = AuthenticatedClient(base_url=sys.argv[1], token=os.environ.get("API_KEY", "none"))
one = TensorInput(data=[1])

# One alpha for each row. JSON has no NaN or infinity, so they travel as strings.
sample = TensorInput(shape=[2, 2], data=[1, "NaN", 2, -1])
request = PdfGammaRequest(sample=sample, alpha=TensorInput(data=[1, 2]), beta=one, is_log=True)
print("density", *map(float, pdf_gamma.sync(client=client, body=request).density.data))

request = PdfGammaGradRequest(sample=TensorInput(data=[2, 3]), alpha=one, beta=one, is_log=True)
print("gradient", *pdf_gamma_grad.sync(client=client, body=request).gradients.beta.data)

request = PdfGammaRequest(sample=one, alpha=one, beta=TensorInput(data=[-1]))
problem = pdf_gamma.sync(client=client, body=request)
print("refused", problem.status, problem.field)
