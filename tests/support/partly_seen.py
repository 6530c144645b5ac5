"""Simulated samples that are censored or truncated in each usual way."""

import numpy as np

import probserve
from probserve.distributions import DISTRIBUTIONS

TRUE = {
    "uniform": {"low": 2, "high": 5},
    "normal": {"mu": 50, "sigma": 3},
    "gamma": {"alpha": 2.5, "beta": 0.1},
    "exponential": {"lam": 0.2},
    "poisson": {"lam": 4},
    "negative_binomial": {"k": 2, "p": 0.25},
    "generalized_negative_binomial": {"mu": 6, "alpha": 0.3},
    "lognormal": {"mu": 3, "sigma": 1},
    "weibull": {"shape": 1.7, "scale": 400},
    "beta": {"alpha": 2, "beta": 4},
    "binomial": {"p": 0.3},
    "student_t": {"df": 4, "mu": 10, "sigma": 2},
    "generalized_pareto": {"low": 1, "sigma": 2, "xi": 0.1},
    "generalized_extreme_value": {"mu": 4, "sigma": 1, "xi": -0.1},
}
KINDS = ["right", "one_day", "left", "binned", "inspected_once", "deductible", "windows"]


def partly_seen(name, kind, shape, seed=1):
    """The inputs of a fit. Any other kind is exact."""
    trials, rng = {"trials": 20} if name == "binomial" else {}, np.random.default_rng(seed)

    def at(level):
        return probserve.quantile(name, level, **TRUE[name], **trials).quantile

    def between(below, above):
        low, high = (
            probserve.cdf(name, x, **TRUE[name], **trials).probability for x in (below, above)
        )
        return at(rng.uniform(low, high, shape))

    x, times = at(rng.random(shape)), at(rng.uniform(0.02, 0.98, shape))
    inputs = {"sample": x}
    if kind in ("right", "one_day"):
        times = times if kind == "right" else at(0.4)
        inputs = {"sample": np.minimum(x, times), "observed": x <= times}
    elif kind == "left":
        inputs = {
            "sample": np.where(x > at(0.4), x, np.nan),
            "sample_upper": np.maximum(x, at(0.4)),
        }
    elif kind == "binned":
        width = (at(0.9) - at(0.1)) / 5
        width = np.ceil(width) if DISTRIBUTIONS[name].is_discrete else width
        inputs = {
            "sample": (np.ceil(x / width) - 1) * width,
            "sample_upper": np.ceil(x / width) * width,
        }
    elif kind == "inspected_once":
        ends = np.where(x > times, times, np.nan), np.where(x > times, np.nan, times)
        inputs = dict(zip(("sample", "sample_upper"), ends, strict=True))
    elif kind == "deductible":
        inputs = {"sample": between(at(0.2), np.inf), "truncated_below": at(0.2)}
    elif kind == "windows":
        below, above = at(rng.uniform(0, 0.3, shape)), at(rng.uniform(0.7, 1, shape))
        inputs = {
            "sample": between(below, above),
            "truncated_below": below,
            "truncated_above": above,
        }
    return inputs | trials
