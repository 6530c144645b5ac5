"""SciPy's gamma log density as an MLServer model. It runs in MLServer's own environment."""

import scipy.stats
from mlserver.codecs import NumpyCodec
from mlserver.model import MLModel
from mlserver.types import InferenceRequest, InferenceResponse


class Gamma(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        sample, alpha, beta = map(NumpyCodec.decode_input, payload.inputs)
        density = scipy.stats.gamma.logpdf(sample, alpha, scale=1 / beta)
        outputs = [NumpyCodec.encode_output("density", density)]
        return InferenceResponse(model_name=self.name, outputs=outputs)
