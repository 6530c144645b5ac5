"""One density behind FastAPI, pydantic and SciPy: as the tutorial has it, and at its quickest."""

import numpy as np
import scipy.stats
from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict

plain, tuned = FastAPI(), FastAPI()


class Gamma(BaseModel):
    sample: list[list[float]]
    alpha: list[float]
    beta: list[float]
    is_log: bool = False

    def density(self) -> np.ndarray:
        function = scipy.stats.gamma.logpdf if self.is_log else scipy.stats.gamma.pdf
        alpha, beta = np.array(self.alpha)[:, None], np.array(self.beta)[:, None]
        return function(np.array(self.sample), alpha, scale=1 / beta)


class Density(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    density: list[list[float]]


@plain.post("/v1/pdf/gamma", response_model=None)
def in_a_thread(request: Gamma) -> dict:
    density = request.density()
    if (is_outside := np.isneginf(density)).any():  # which FastAPI would not write
        density = np.where(is_outside, "-Infinity", density.astype(object))
    return {"density": density.tolist()}


@tuned.post("/v1/pdf/gamma")
async def on_the_event_loop(request: Gamma) -> Density:
    """With a declared reply, pydantic writes the JSON and FastAPI's slow encoder is left out."""
    return Density(density=request.density().tolist())
