"""One density behind FastAPI, pydantic and SciPy: as the tutorial has it, and at its quickest."""

import numpy as np
import scipy.stats
from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict
from starlette.types import Receive, Scope, Send

plain, tuned = FastAPI(), FastAPI()


class Tensor(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    shape: list[int]
    data: list[float]


class Gamma(BaseModel):
    sample: Tensor
    alpha: list[float]
    beta: list[float]
    is_log: bool = False

    def density(self) -> np.ndarray:
        function = scipy.stats.gamma.logpdf if self.is_log else scipy.stats.gamma.pdf
        alpha, beta = np.array(self.alpha)[:, None], np.array(self.beta)[:, None]
        sample = np.array(self.sample.data).reshape(self.sample.shape)
        return function(sample, alpha, scale=1 / beta).ravel()


class Density(BaseModel):
    density: Tensor


@plain.post("/v1/pdf/gamma", response_model=None)
def in_a_thread(request: Gamma) -> dict:
    density = request.density()
    if (is_outside := np.isneginf(density)).any():  # which FastAPI would not write
        density = np.where(is_outside, "-Infinity", density.astype(object))
    return {"density": {"shape": request.sample.shape, "data": density.tolist()}}


@tuned.post("/v1/pdf/gamma")
async def on_the_event_loop(request: Gamma) -> Density:
    """With a declared reply, pydantic writes the JSON and FastAPI's slow encoder is left out."""
    return Density(density=Tensor(shape=request.sample.shape, data=request.density().tolist()))


async def bare(scope: Scope, receive: Receive, send: Send) -> None:
    """The least that any application under uvicorn can do: read the body, and send it back."""
    if scope["type"] == "http":
        body = (await receive())["body"]
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
