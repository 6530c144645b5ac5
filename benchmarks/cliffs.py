"""Ordinary data at the edges of the formulas, beside everyday data of the same shape."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import probserve
from benchmarks import workloads
from benchmarks.timing import best_times, figure, ratio, table

Inputs = dict[str, np.ndarray]

CALLS: dict[str, Callable[..., object]] = {
    "log density": partial(probserve.pdf, is_log=True),
    "density": probserve.pdf,
    "log gradients": partial(probserve.pdf_grad, is_log=True),
    "gradients": probserve.pdf_grad,
}


def _spoiled(inputs: Inputs, value: float) -> Inputs:
    sample = inputs["sample"].copy()
    sample[np.random.default_rng(1).random(sample.shape) < 0.3] = value
    return inputs | {"sample": sample}


def _dirichlet(components: int, alphas: tuple[float, float], dtype: str) -> Inputs:
    rng = np.random.default_rng(0)
    alpha = rng.uniform(*alphas, components)
    sample = rng.dirichlet(alpha, 10**6 // components)
    return {"sample": sample.astype(dtype), "alpha": alpha.astype(dtype)}


def _cases() -> Iterator[tuple[str, str, Inputs, Inputs]]:
    """A label, the distribution, its everyday inputs and those at an edge."""
    gamma, poisson = (workloads.draw(name, "float64") for name in ("gamma", "poisson"))
    yield "gamma, 30% zeros", "gamma", gamma, _spoiled(gamma, 0)
    for name in ("weibull", "beta"):
        inputs = workloads.draw(name, "float64")
        yield f"{name}, 30% zeros", name, inputs, _spoiled(inputs, 0)
    yield "poisson, 30% missing", "poisson", poisson, _spoiled(poisson, np.nan)

    normal = workloads.draw("normal", "float32")
    late = {key: 1e8 * array + 1.7e12 * (key != "sigma") for key, array in normal.items()}
    yield "normal, float32, mu = 1.7e12", "normal", normal, late

    dense, sparse = (_dirichlet(20, alphas, "float32") for alphas in ((0.5, 20), (0.005, 0.02)))
    yield "dirichlet, float32, sparse", "dirichlet", dense, sparse

    shorter, longer = (_dirichlet(components, (0.5, 20), "float64") for components in (100, 2000))
    yield "dirichlet, K = 2,000", "dirichlet", shorter, longer


def edges() -> str:
    def cell(call: Callable[..., object], everyday: Inputs, edge: Inputs) -> str:
        times = best_times({"edge": partial(call, **edge), "everyday": partial(call, **everyday)})
        slower, usual = times.values()
        return f"{figure(slower)} / {figure(usual)} = **{ratio(slower / usual)}**"

    rows = (
        [label, *(cell(partial(call, name), everyday, edge) for call in CALLS.values())]
        for label, name, everyday, edge in _cases()
    )
    return table(["edge / everyday", *CALLS], rows)
