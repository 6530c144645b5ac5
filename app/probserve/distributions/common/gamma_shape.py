"""The gamma distribution by its mean and its shape, which stay apart however large the shape is."""

from dataclasses import replace

import numpy as np

from probserve.distributions.common.distribution import Terms
from probserve.distributions.common.observations import Observations, Sample
from probserve.distributions.common.special import digamma_gap, sc, trigamma_gap
from probserve.estimation.coordinates import positive_maximum
from probserve.estimation.objective import Derivatives
from probserve.formulas import Formula
from probserve.tensors import Array

_VAST = 1e100


def _textbook(x: Array, mean: Array, alpha: Array, exposure: Array) -> Terms:
    excess, log_ratio = (
        (x - mean * exposure) / (mean * exposure),
        np.log(x) - np.log(mean * exposure),
    )
    shortfall = excess - np.where(excess > -0.5, np.log1p(excess), log_ratio)
    value = _at_the_mean(alpha) - np.log(x) - alpha * shortfall
    return Terms(x > 0, value, (0, alpha * excess / mean, digamma_gap(alpha) - shortfall))


def _at_the_mean(alpha: Array) -> Array:
    return np.asarray(alpha * np.log(alpha) - alpha - sc.gammaln(alpha))


BY_MEAN = Formula("exposed_gamma_by_mean", "density", (), _textbook)


def best_shape(data: Sample) -> tuple[Array, Array]:
    """And its status. It depends only on the average of r - 1 - ln r, with r = x / mean."""
    mean = data.mean[:, None]

    def shortfall(part: Observations) -> Array:
        """Nothing else is left of the gradient at a vast shape."""
        ones = np.ones_like(mean)
        return -replace(part, exposure=mean).gradients(BY_MEAN, [ones, _VAST * ones])[2][:, 0]

    spread = data.reduce(shortfall) / data.size

    def profile(alpha: Array, rows: Array) -> Derivatives:
        value, first = _at_the_mean(alpha) - alpha * spread[rows], digamma_gap(alpha) - spread[rows]
        return Derivatives.of_one_unknown(value, first, -trigamma_gap(alpha) / alpha)

    # The gap is close to (1 + 1/(1 + 6 alpha))/(2 alpha), which is a quadratic in alpha.
    guess = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    return positive_maximum(profile, np.where(spread > 1 / _VAST, guess, np.nan))
