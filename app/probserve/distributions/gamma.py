"""The gamma distribution, by shape and rate."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from probserve.distributions.common.distribution import (
    Costs,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.observations import Estimate, Fixed, Observations
from probserve.distributions.common.regression import (
    LARGEST_EXPONENT,
    ProportionalRegression,
    log_exposure,
)
from probserve.distributions.common.solving import Point, falling_root
from probserve.distributions.common.special import (
    digamma_gap,
    inverse_digamma,
    over,
    sc,
    trigamma_gap,
)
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


def _estimate(data: Observations, fixed: Fixed) -> Estimate:
    if "beta" in fixed:
        mean_log = np.log(fixed["beta"]) + data.exact_average(np.log(data.sample))
        alpha = data.in_pieces(inverse_digamma, mean_log)
        error = np.sqrt(alpha / (data.size * (trigamma_gap(alpha) + 1)))
        return Estimate({"alpha": alpha}, {"alpha": error})

    mean = data.exact_average(data.sample)
    if "alpha" in fixed:
        beta = fixed["alpha"] / mean
        return Estimate({"beta": beta}, {"beta": beta / np.sqrt(data.size * fixed["alpha"])})

    spread = data.average(data.each(lambda some: _log_shortfall(some.sample, mean[:, None])))
    data.check_limits()
    # The gap is close to (1 + 1/(1 + 6 alpha))/(2 alpha), which is a quadratic in alpha.
    guess = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    alpha, status = falling_root(
        lambda at, rows: (digamma_gap(at) - spread[rows], -trigamma_gap(at) / at), guess
    )
    beta, gap = alpha / mean, trigamma_gap(alpha)
    errors = {
        "alpha": np.sqrt(alpha / (data.size * gap)),
        "beta": beta * np.sqrt((gap + 1) / (data.size * gap * alpha)),
    }
    return Estimate(
        {"alpha": alpha, "beta": beta}, errors, status, {"alpha": 1, "beta": (gap + 1) ** -0.5}
    )


def _log_shortfall(x: Array, centre: Array) -> Array:
    """r - 1 - ln r, with r = x / centre"""
    r, centre = x / centre, np.broadcast_to(centre, x.shape)
    u = r - 1
    direct = u - np.log(r)
    # Where r has lost digits: beside 1, and where it underflows.
    rare = np.unravel_index(np.flatnonzero((np.abs(u) < 1e-3) | (r < 1e-300)), x.shape)
    x, centre = x[rare], centre[rare]
    u = (x - centre) / centre
    series = polyval(u, (0, 0, 1 / 2, -1 / 3, 1 / 4, -1 / 5, 1 / 6))
    direct[rare] = np.where(u > -0.5, series, u - (np.log(x) - np.log(centre)))
    return np.asarray(direct)


class _Regression(ProportionalRegression):
    """The predictor is the logarithm of the mean over the observation."""

    scale_name, power, pilot_scale = "alpha", 1, 1e8
    own_inputs = (replace(EXPOSURE, domain=POSITIVE), AVERAGE_OF)

    @staticmethod
    def parameters(mean: Array, scale: Array) -> tuple[Array, ...]:
        return scale, scale / mean

    @staticmethod
    def offset(data: Observations) -> Array:
        return np.asarray(log_exposure(data) - np.log(data.sample))

    @cached_property
    def _log_ratio(self) -> Array:
        return np.asarray(-self.predictor.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))

    @property
    def score(self) -> Array:
        return np.asarray(self.expected * np.expm1(self._log_ratio))

    @property
    def observed(self) -> Array:
        return np.asarray(self.expected * np.exp(self._log_ratio))

    @cached_property
    def _shortfall(self) -> Array:
        return self.data.total(self.averaged(np.expm1(self._log_ratio) + self.predictor))

    @cached_property
    def _shapes(self) -> tuple[Array, Array]:
        """One for each observation, or for the whole fit if they share it, and its weight."""
        is_shared = self.data.average_of is None
        return self.expected, self.data.size[:, None] if is_shared else self.data.weights

    def loglik(self) -> Array:
        """From what it would be if each observation were 1, and were its own mean."""
        data, (shapes, weights) = self.data, self._shapes
        column, each = weights.reshape(-1, 1), shapes.ravel()
        ones = replace(data, sample=np.ones_like(column), weights=column, exposure=None)
        at_means = ones.likelihood("gamma", each, each).value.reshape(shapes.shape).sum(1)
        at_means -= data.total(np.log(data.sample))
        return np.asarray(at_means - self.scale[:, 0] * self._shortfall)

    def by_scale(self) -> Point:
        (shapes, weights), alpha = self._shapes, self.scale[:, 0]
        first, second = (
            (weights * shapes * self.data.in_pieces(gap, shapes)).sum(1) / alpha
            for gap in (digamma_gap, trigamma_gap)
        )
        return Point(self.loglik(), first - self._shortfall, -second / alpha)

    def scales_to_survey(self) -> tuple[Array, Array]:
        alpha = 0.5 * self.data.size / self._shortfall
        return alpha, alpha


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
    fits_logarithms=True,
    foreign_names={
        **dict.fromkeys(("scale", "theta"), "beta is 1/scale"),
        **dict.fromkeys(("a", "shape", "concentration"), "alpha is the shape"),
        "rate": "beta is the rate",
    },
)
