"""The gamma distribution, by shape and rate."""

from dataclasses import replace

import numpy as np

from probserve.distributions.common.distribution import (
    Costs,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Estimate, Fixed, Start
from probserve.distributions.common.gamma_shape import BY_MEAN, best_shape
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.regression import ProportionalRegression
from probserve.distributions.common.special import over, sc, trigamma_gap
from probserve.fields import AVERAGE_OF, EXPOSURE, POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, alpha: Array, beta: Array) -> Terms:
    value = alpha * np.log(beta) + sc.xlogy(alpha - 1, x) - beta * x - sc.gammaln(alpha)
    by_alpha = np.log(beta) + np.log(x) - sc.digamma(alpha)
    return Terms(x >= 0, value, (over(alpha - 1, x) - beta, by_alpha, alpha / beta - x))


def _both(x: Array, alpha: Array, beta: Array) -> tuple[Array, Array]:
    alpha = np.maximum(alpha, np.finfo(float).tiny)  # SciPy is wrong for a subnormal shape
    return sc.gammainc(alpha, beta * x), sc.gammaincc(alpha, beta * x)


def _inverse(tail: Array, _: Array, is_upper: Array, alpha: Array, beta: Array) -> Array:
    y = np.where(is_upper, sc.gammainccinv(alpha, tail), sc.gammaincinv(alpha, tail))
    return np.where(tail > 1e-290, y / beta, np.nan)


_TAILS = TextbookTails(
    ends=lambda *_: (0, np.inf),
    both=_both,
    by_density=lambda x, _, beta: (1, np.nan, x / beta),
    sharpness=lambda _, alpha, __: alpha,
    inverse=_inverse,
)


def _estimate(data: Sample, fixed: Fixed) -> Estimate | Start:
    if "alpha" in fixed:
        return Start({"beta": fixed["alpha"] / data.mean}, exact=["beta"])
    if "beta" in fixed:
        mean_log = data.average(lambda part: np.log(part.sample))
        return Start({"alpha": fixed["beta"] * np.exp(mean_log) + 0.5})

    alpha, status = best_shape(data)
    beta, gap = alpha / data.mean, trigamma_gap(alpha)
    relative = 1 / np.sqrt(data.size * gap * alpha)
    errors = {"alpha": alpha * relative, "beta": beta * relative * np.sqrt(gap + 1)}
    correlations = (gap[:, None, None] + 1) ** -0.5
    return Estimate({"alpha": alpha, "beta": beta}, errors, status, lambda: correlations)


class _Regression(ProportionalRegression):
    own_formula, own_inputs = BY_MEAN, (replace(EXPOSURE, domain=POSITIVE), AVERAGE_OF)
    scale_name, power, pilot_scale = "alpha", 1, 1e8

    @classmethod
    def parameters(cls, mean: Array, scale: Array) -> tuple[Array, ...]:
        return scale, scale / mean

    def deviance(self, residuals: Array) -> Array:
        return np.asarray(2 * (np.expm1(residuals.clip(max=600)) - residuals))


GAMMA = Distribution(
    "gamma",
    sample("x >= 0", 0.5, 1, 3),
    (
        parameter("alpha", "The shape.", POSITIVE, 2),
        parameter("beta", "The rate, which is 1/scale.", POSITIVE, 1.5),
    ),
    _textbook,
    _estimate,
    _TAILS,
    Costs(tail=8, quantile=32, draw=4),
    regression=_Regression,
    fit_passes=8,
    poles=(0,),
    foreign_names={
        **dict.fromkeys(("scale", "theta"), "beta is 1/scale"),
        **dict.fromkeys(("a", "shape", "concentration"), "alpha is the shape"),
        "rate": "beta is the rate",
    },
)
