"""Parameter sets with shapes and means from 0.5 to 20, and samples drawn from each."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

COMPONENTS = 4
# From a generator, a size, and each row's shape and mean: the sample and the parameters.
_SCALAR = {
    "uniform": lambda rng, size, shape, mean: (
        mean + shape * rng.uniform(0.001, 0.999, size),
        {"low": mean, "high": mean + shape},
    ),
    "normal": lambda rng, size, shape, mean: (
        rng.normal(mean, shape, size),
        {"mu": mean, "sigma": shape},
    ),
    "gamma": lambda rng, size, shape, mean: (
        rng.gamma(shape, mean / shape, size),
        {"alpha": shape, "beta": shape / mean},
    ),
    "exponential": lambda rng, size, _, mean: (rng.exponential(mean, size), {"lam": 1 / mean}),
    "poisson": lambda rng, size, _, mean: (rng.poisson(mean, size), {"lam": mean}),
    "negative_binomial": lambda rng, size, shape, mean: (
        rng.negative_binomial(shape, shape / (shape + mean), size),
        {"k": shape, "p": shape / (shape + mean)},
    ),
    "generalized_negative_binomial": lambda rng, size, shape, mean: (
        rng.negative_binomial(shape, shape / (shape + mean), size),
        {"mu": mean, "alpha": 1 / shape},
    ),
}
NAMES = (*_SCALAR, "dirichlet")  # in the tables of densities, layouts and instruction sets
# These have a table of their own. From each row's shape and mean: the parameters, and SciPy's form.
OTHERS = {
    "lognormal": (
        lambda shape, mean: {"mu": np.log(mean), "sigma": shape**-0.5},
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    ),
    "weibull": (
        lambda shape, mean: {"shape": shape, "scale": mean},
        lambda shape, scale: stats.weibull_min(shape, scale=scale),
    ),
    "beta": (
        lambda shape, mean: {"alpha": shape, "beta": mean},
        lambda alpha, beta: stats.beta(alpha, beta),
    ),
    "binomial": (
        lambda shape, mean: {"p": shape / 20.5, "trials": np.ceil(5 * mean)},
        lambda p, trials=1: stats.binom(np.asarray(trials, int), p),
    ),
    "student_t": (
        lambda shape, mean: {"df": shape, "mu": mean, "sigma": mean / 2},
        lambda df, mu, sigma: stats.t(df, mu, sigma),
    ),
    "generalized_pareto": (
        lambda shape, mean: {"low": mean, "sigma": mean / 2, "xi": shape / 20 - 0.4},
        lambda low, sigma, xi: stats.genpareto(xi, low, sigma),
    ),
    "generalized_extreme_value": (
        lambda shape, mean: {"mu": mean, "sigma": mean / 2, "xi": shape / 20 - 0.4},
        lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma),
    ),
}


def through_scipy(name: str, method: str) -> Callable[..., Any]:
    """A method of `scipy.stats`, for one of `OTHERS`, with our parameters."""

    def call(first: np.ndarray, *parameters: np.ndarray) -> Any:
        frozen = OTHERS[name][1](*parameters)
        own = method.replace("pdf", "pmf") if name == "binomial" else method
        return getattr(frozen, own)(first)

    return call


def draw(
    name: str, dtype: str, rows: int = 1000, samples: int = 1000, mean_scale: float = 1
) -> dict[str, np.ndarray]:
    """Inputs by name. Each parameter has a sample axis of size 1."""
    rng, size = np.random.default_rng(0), (rows, samples)
    shape, mean = rng.uniform(0.5, 20, (2, rows, 1))
    mean = mean * mean_scale
    if name == "dirichlet":
        alpha = rng.uniform(0.5, 20, (rows, 1, COMPONENTS))
        parts = rng.gamma(alpha, size=(*size, COMPONENTS))
        # On a grid of 2^-24 a float32 sample sums to exactly 1, which SciPy insists on.
        counts = np.maximum(np.floor(parts / parts.sum(-1, keepdims=True) * (2**24 - 8)), 1)
        counts[..., -1] = 2**24 - counts[..., :-1].sum(-1)
        return {"sample": (counts / 2**24).astype(dtype), "alpha": alpha.astype(dtype)}
    if name in OTHERS:
        parameters = OTHERS[name][0](shape, mean)
        sample = OTHERS[name][1](**parameters).rvs(size, rng)
    else:
        sample, parameters = _SCALAR[name](rng, size, shape, mean)
    return {key: value.astype(dtype) for key, value in {"sample": sample, **parameters}.items()}
