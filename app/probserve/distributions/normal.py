"""The normal distribution."""

import numpy as np

from probserve.distributions.common.distribution import (
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.regression import Link, ProportionalRegression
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


def _estimate(data: Sample, fixed: Fixed) -> Estimate:
    mu = data.mean if (given := fixed.get("mu")) is None else given
    sigma = fixed.get("sigma")
    if sigma is None:
        unit = data.greatest(lambda part: np.abs(part.sample - mu[:, None]))  # for the squares
        variance = data.average(lambda part: ((part.sample - mu[:, None]) / unit[:, None]) ** 2)
        sigma = unit * np.sqrt(variance)
    error = sigma / np.sqrt(data.size)
    return Estimate({"mu": mu, "sigma": sigma}, {"mu": error, "sigma": error / np.sqrt(2)})


class _Regression(ProportionalRegression):
    link, is_canonical = Link(), True
    scale_name, power, pilot_scale = "sigma", -2, 1e-4

    def deviance(self, residuals: Array) -> Array:
        return residuals**2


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
