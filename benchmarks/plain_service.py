"""The service that one would write in ten minutes: FastAPI, pydantic and SciPy."""

import numpy as np
import scipy.stats
from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict

app = FastAPI()


class Gamma(BaseModel):
    sample: list[list[float]]
    alpha: list[float]
    beta: list[float]
    is_log: bool = False


class Density(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    density: list[list[float]]


@app.get("/readyz")
async def ready() -> None:
    pass


# With `async` and a declared reply, it takes FastAPI's quickest way: no thread, and no encoder.
@app.post("/v1/pdf/gamma")
async def gamma(request: Gamma) -> Density:
    function = scipy.stats.gamma.logpdf if request.is_log else scipy.stats.gamma.pdf
    alpha, beta = np.array(request.alpha)[:, None], np.array(request.beta)[:, None]
    return Density(density=function(np.array(request.sample), alpha, scale=1 / beta).tolist())
