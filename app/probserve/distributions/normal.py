"""The normal distribution."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from probserve.distributions.common.distribution import (
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.observations import Estimate, Fixed, Observations
from probserve.distributions.common.regression import ProportionalRegression
from probserve.distributions.common.solving import Point
from probserve.distributions.common.special import sc
from probserve.fields import FINITE, POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, mu: Array, sigma: Array) -> Terms:
    z = (x - mu) / sigma
    value = -z * z / 2 - np.log(sigma) - np.log(2 * np.pi) / 2
    return Terms(True, value, (-z / sigma, z / sigma, (z * z - 1) / sigma))


_TAILS = TextbookTails(
    ends=lambda *_: (-np.inf, np.inf),
    both=lambda x, mu, sigma: (sc.ndtr((x - mu) / sigma), sc.ndtr((mu - x) / sigma)),
    by_density=lambda x, mu, sigma: (1, -1, (mu - x) / sigma),
    inverse=lambda _, log_tail, is_upper, mu, sigma: (
        mu + np.where(is_upper, -sigma, sigma) * sc.ndtri_exp(log_tail)
    ),
    log_of=lambda x, is_upper, mu, sigma: sc.log_ndtr(np.where(is_upper, mu - x, x - mu) / sigma),
)


def _estimate(data: Observations, fixed: Fixed) -> Estimate:
    mu = fixed["mu"] if "mu" in fixed else data.exact_average(data.sample)
    sigma = fixed.get("sigma")
    if sigma is None:
        deviations = data.sample - mu[:, None]
        scale = np.abs(deviations).max(1)  # keeps the squares in range
        sigma = scale * np.sqrt(data.average((deviations / scale[:, None]) ** 2))
    error = sigma / np.sqrt(data.size)
    return Estimate({"mu": mu, "sigma": sigma}, {"mu": error, "sigma": error / np.sqrt(2)})


class _Regression(ProportionalRegression):
    """The predictor is the mean less the observation."""

    scale_name, power, pilot_scale = "sigma", -2, 1e-4

    @staticmethod
    def mean(linear: Array) -> Array:
        return linear

    @staticmethod
    def parameters(mean: Array, scale: Array) -> tuple[Array, ...]:
        return mean, scale

    @staticmethod
    def offset(data: Observations) -> Array:
        return -data.sample

    @staticmethod
    def unit(data: Observations) -> Array:
        shift = 0 if data.offset is None else np.abs(data.offset).max(1)
        return np.asarray(np.abs(data.sample).max(1) + shift + np.finfo(float).tiny)

    @property
    def score(self) -> Array:
        return np.asarray(self.predictor * -self.expected)

    @cached_property
    def _residuals(self) -> Array:
        """Stretched so that each has the variance of a single value."""
        counts = self.data.average_of
        return self.predictor if counts is None else self.predictor * np.sqrt(counts)

    def loglik(self) -> Array:
        data, sigma = replace(self.data, sample=self._residuals), self.scale[:, 0]
        stretch = 0 if data.average_of is None else data.total(np.log(data.average_of)) / 2
        return np.asarray(data.likelihood("normal", np.zeros_like(sigma), sigma).value + stretch)

    def by_scale(self) -> Point:
        squares = self.data.total((self._residuals / self.scale) ** 2)
        size, sigma = self.data.size, self.scale[:, 0]
        return Point(self.loglik(), (squares - size) / sigma, (size - 3 * squares) / sigma**2)

    def scales_to_survey(self) -> tuple[Array, Array]:
        sigma = np.sqrt(self.data.average(self._residuals**2))
        return sigma, sigma


NORMAL = Distribution(
    "normal",
    sample("every finite x", -1, 0, 2),
    (
        parameter("mu", "The mean.", FINITE, 0),
        parameter("sigma", "The standard deviation.", POSITIVE, 1.5),
    ),
    _textbook,
    _estimate,
    _TAILS,
    regression=_Regression,
    fit_passes=4,
    foreign_names={
        **dict.fromkeys(("loc", "mean"), "mu is the mean"),
        **dict.fromkeys(("scale", "sd", "std"), "sigma is the standard deviation"),
    },
)
