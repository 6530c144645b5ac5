"""The generalized Pareto distribution: that of the values above a high threshold."""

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
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.local_maxima import quartiles_and_spread
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.special import expm1_over
from probserve.distributions.uniform import UNIFORM
from probserve.estimation.outcomes import Status
from probserve.fields import FINITE
from probserve.tensors import Array


def _textbook(x: Array, low: Array, sigma: Array, xi: Array) -> Terms:
    terms = extreme_value.textbook(x, low, sigma, xi, lambda _: 0)
    return terms._replace(in_support=terms.in_support & (x >= low))


def _both(*inputs: Array) -> tuple[Array, Array]:
    y = reduced(*inputs)[0]
    return -np.expm1(-y), np.exp(-y)


_TAILS = TextbookTails(
    ends=lambda low, sigma, xi: (low, np.where(xi < 0, low - sigma / xi, np.inf)),
    both=_both,
    by_density=extreme_value.by_density,
    inverse=lambda tail, log_tail, is_upper, low, sigma, xi: (
        low + sigma * expm1_over(np.where(is_upper, -log_tail, -np.log1p(-tail)), xi)
    ),
    log_of=lambda x, is_upper, low, sigma, xi: np.where(
        is_upper, -reduced(x, low, sigma, xi)[0], np.log(x - low) - np.log(sigma)
    ),
)


def _estimate(data: Sample, fixed: Fixed) -> Estimate:
    """The density falls from `low`, so the best `low` is the least of exact observations."""
    least, greatest = data.span()
    low, ((_, median, upper), spread) = fixed.get("low", least), quartiles_and_spread(data)
    if data.is_partial and "low" not in fixed:
        low = np.minimum(low, median) - spread / 16
    held = fixed if data.is_partial else {**fixed, "low": low}
    typical = np.maximum(median - low, spread / 2)

    def start(xi: Array) -> Fixed:
        sigma = np.maximum(typical / expm1_over(np.log(2), xi), (greatest - low) / reach_above(xi))
        return {"low": low, "sigma": sigma}

    end = {"low": low, "sigma": fixed.get("sigma", greatest - low)}
    if data.is_partial:  # at xi = -1 it is uniform
        ends = {**UNIFORM.estimate(data, fixed).parameters, **fixed}
        width = np.where("sigma" in fixed, np.nan, ends["high"] - ends["low"])
        end = {"low": ends["low"], "sigma": width}
    landscape = Span(low, greatest).landscape(GENERALIZED_PARETO.formulas[0], held, typical, end)
    guess = np.log2((upper - median) / (median - low))
    found = landscape.highest(data, held, extreme_value.starts(held, guess, start), usual=3)
    if held.keys() != fixed.keys():
        found.status[found.status == Status.CONVERGED] = Status.ON_BOUNDARY
    return found


GENERALIZED_PARETO = Distribution(
    "generalized_pareto",
    sample(
        "x >= low, and if xi < 0, x <= low - sigma/xi", 0.5, 1, 0.75, 1.25, 1.5, 2, 2.5, 5, 9, 3
    ),
    (parameter("low", "The lower end, or threshold.", FINITE, 0, support_end=-1), SIGMA, XI),
    _textbook,
    _estimate,
    _TAILS,
    partial_estimator=_estimate,
    fit_passes=64,
    widest=extreme_value.WIDEST,
    foreign_names={
        **dict.fromkeys(("loc", "location", "mu", "threshold", "u"), "low is the lower end"),
        **dict.fromkeys(("scale", "beta"), "sigma is the scale"),
        **dict.fromkeys(("c", "shape", "concentration"), "xi is the shape, with the same sign"),
    },
)
