"""The generalized extreme-value distribution: that of the greatest of many values."""

from dataclasses import replace
from typing import Any

import numpy as np

from probserve.distributions.common import extreme_value
from probserve.distributions.common.distribution import (
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.extreme_value import SIGMA, XI, Span, reach_above, reduced
from probserve.distributions.common.fitting import Estimate, Fixed, Start, maximum_likelihood
from probserve.distributions.common.intervals import Ends
from probserve.distributions.common.local_maxima import quartiles_and_spread
from probserve.distributions.common.observations import Observations, Sample
from probserve.distributions.common.special import (
    expm1_over,
    log_hazard,
)
from probserve.distributions.generalized_pareto import GENERALIZED_PARETO
from probserve.fields import FINITE
from probserve.tensors import Array

_QUARTILES = -np.log(-np.log([0.25, 0.5, 0.75]))  # of the reduced variate
_LOW_VARIATE = -2.5  # a start puts no observation below it


def _textbook(x: Array, mu: Array, sigma: Array, xi: Array) -> Terms:
    return extreme_value.textbook(x, mu, sigma, xi, lambda y: np.exp(-y))


def _both(*inputs: Array) -> tuple[Array, Array]:
    hazard = np.exp(-reduced(*inputs)[0])
    return np.exp(-hazard), -np.expm1(-hazard)


def _log_of(x: Array, is_upper: Array, *parameters: Array) -> Any:
    y = reduced(x, *parameters)[0]
    return np.where(is_upper, -y, -np.exp(-y))


_TAILS = TextbookTails(
    ends=lambda mu, sigma, xi: (
        np.where(xi > 0, mu - sigma / xi, -np.inf),
        np.where(xi < 0, mu - sigma / xi, np.inf),
    ),
    both=_both,
    by_density=extreme_value.by_density,
    inverse=lambda tail, log_tail, is_upper, mu, sigma, xi: (
        mu + sigma * expm1_over(-log_hazard(tail, log_tail, ~is_upper), xi)
    ),
    log_of=_log_of,
)


def _reflected(data: Observations) -> Observations:
    assert data.intervals
    lower, upper, below, above = data.bounds
    ends = Ends(-upper, -lower, -above, -below)
    return replace(data, sample=-data.sample, ends=ends, intervals=data.intervals.reflected())


def _at_the_end(data: Sample, fixed: Fixed, greatest: Array, spread: Array) -> Fixed:
    """At xi = -1 it is an exponential distribution that runs down from mu + sigma."""
    if data.is_partial:
        held = {"xi": np.zeros(len(greatest)), **{n: v for n, v in fixed.items() if n == "sigma"}}
        start = {"low": -greatest - spread, "sigma": 2 * spread}
        mirrored = data.map(_reflected), held, Start(start, units={"low": spread})
        low, sigma, _ = maximum_likelihood(
            GENERALIZED_PARETO.formulas[0], *mirrored
        ).parameters.values()
        greatest, fixed = np.where("mu" in fixed, np.nan, -low), {"sigma": sigma}
    if "sigma" in fixed:
        sigma = fixed["sigma"]
        mu = greatest - sigma
        mu = np.where(greatest - mu > sigma, np.nextafter(mu, np.inf), mu)
        return {"mu": fixed.get("mu", mu), "sigma": sigma}
    mu = fixed.get("mu", data.mean)
    return {"mu": mu, "sigma": np.maximum(greatest - mu, mu - data.mean)}


def _estimate(data: Sample, fixed: Fixed) -> Estimate:
    span = Span(*data.span())
    (first, median, third), spread = quartiles_and_spread(data)

    def start(xi: Array) -> Fixed:
        """By the quartiles, but so that the least and the greatest observation fit in."""
        lower, middle, upper, below = (expm1_over(y, xi) for y in (*_QUARTILES, _LOW_VARIATE))
        sigma, above = spread / (upper - lower), reach_above(xi)
        mu = fixed.get("mu", median - sigma * middle)
        needed = np.maximum((span.least - mu) / below, (span.greatest - mu) / above)
        sigma = fixed.get("sigma", np.maximum(np.maximum(sigma, needed), abs(median - mu) / 3))
        mu = np.maximum(np.minimum(mu, span.least - sigma * below), span.greatest - sigma * above)
        return {"mu": mu, "sigma": sigma}

    formula, end = (
        GENERALIZED_EXTREME_VALUE.formulas[0],
        _at_the_end(data, fixed, span.greatest, spread),
    )
    landscape = span.landscape(formula, fixed, spread, end)
    guess = np.log((third - median) / (median - first)) / 0.786 - 0.3  # a line through the exact xi
    return landscape.highest(data, fixed, extreme_value.starts(fixed, guess, start), usual=3)


GENERALIZED_EXTREME_VALUE = Distribution(
    "generalized_extreme_value",
    sample("1 + xi (x - mu)/sigma >= 0", -1, 0.5, -0.25, 0, 1, 1.5, 3),
    (parameter("mu", "The location.", FINITE, 0), SIGMA, XI),
    _textbook,
    _estimate,
    _TAILS,
    partial_estimator=_estimate,
    fit_passes=128,
    widest=extreme_value.WIDEST,
    foreign_names={
        **dict.fromkeys(("loc", "location"), "mu is the location"),
        "scale": "sigma is the scale",
        "c": "xi is -c: SciPy's sign is the opposite",
        "shape": "xi is the shape, with R's sign: SciPy's is the opposite",
    },
)
