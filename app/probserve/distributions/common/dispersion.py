"""The negative binomial's mean and dispersion, for both of its parameterisations."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.observations import Fixed, Observations, Status
from probserve.distributions.common.solving import Point, highest_peak
from probserve.tensors import Array

GENERALIZED = "generalized_negative_binomial"
_MOST_NEWTON_STEPS = 200


class MeanAndDispersion(NamedTuple):
    mu: Array
    alpha: Array
    status: Array
    log_mu_variance: Array  # that of mu would square the exposure's scale
    alpha_variance: Array
    covariance: Array  # of ln mu and alpha


def mean_and_dispersion(data: Observations, fixed: Fixed) -> MeanAndDispersion:
    profile = _Profile(data, fixed.get("mu", data.rate), "mu" in fixed)
    if "alpha" in fixed:
        alpha, status = fixed["alpha"], Status.on_boundary_where(data.rate == 0)
    else:
        alpha, status = highest_peak(profile, *profile.where_to_search())
    mu = profile.mu_at(alpha, np.arange(len(alpha)))

    # At alpha = 0, ln mu has the Poisson distribution's variance.
    of_alpha, of_mu, mixed = _bends(*_in_units_of_the_mean(data, mu), alpha)
    drift = 0 if "mu" in fixed else mixed / -of_mu  # of ln mu, as alpha moves
    is_free = (alpha > 0) & ("alpha" not in fixed)
    variance = np.where(is_free, -1 / (of_alpha + mixed * drift), np.nan)
    log_mu_variance = np.where(is_free, drift**2 * variance, 0) - 1 / of_mu
    return MeanAndDispersion(mu, alpha, status, log_mu_variance, variance, drift * variance)


def derivatives(data: Observations, mu: Array, alpha: Array) -> tuple[Point, Array, Array]:
    """The likelihood in alpha, then the last two of `_bends`."""
    data, mu = _in_units_of_the_mean(data, mu)
    height, (_, slope) = data.likelihood(GENERALIZED, mu, alpha)
    of_alpha, of_mu, mixed = _bends(data, mu, alpha)
    return Point(height, slope, of_alpha), of_mu, mixed


def _in_units_of_the_mean(data: Observations, mu: Array) -> tuple[Observations, Array]:
    """With exposures, they become the means and mu is 1, so that their unit cannot overflow."""
    if data.exposure is None:
        return data, mu
    return replace(data, exposure=data.exposed(mu)), np.ones_like(mu)


def _bends(data: Observations, mu: Array, alpha: Array) -> tuple[Array, Array, Array]:
    """The second derivative in alpha, mu^2 times that in mu, and mu times the mixed one."""
    mixed, (of_mu, of_alpha) = data.curvature(GENERALIZED, mu, alpha)
    return of_alpha, of_mu * mu * mu, mixed * mu


def negligible_alpha(means: Array) -> Array:
    """Up to here the likelihood is nearly a parabola in alpha."""
    return np.asarray(0.1 / (1 + means.max(1)))


def beyond_every_peak(data: Observations, largest_mean: Array, misfit: Array | float) -> Array:
    """An alpha from which the likelihood only falls. Not finite if no count is above 0.

    By ln alpha, an observation of mean m has a slope below ln(1 + alpha m) / alpha, less 1 if its
    count is positive. A fixed mean adds at most x / (alpha m), and `misfit` is the average x / m.
    The best mean adds 0 in all.
    """
    positive = data.average(data.sample > 0)
    alpha = 1 / positive
    for _ in range(3):  # the logarithm settles at once, and the factor of 2 covers what is left
        alpha = 2 * (1 + np.logaddexp(0, np.log(alpha) + np.log(largest_mean)) + misfit) / positive
    return np.asarray(alpha)


def misfit_of(data: Observations, means: Array) -> Array:
    return data.average(np.where(data.sample > 0, data.sample / means, 0))


@dataclass(frozen=True)
class _Profile:
    """The likelihood as a function of alpha, with mu at its best."""

    data: Observations
    poisson_mu: Array
    is_mu_fixed: bool

    def where_to_search(self) -> tuple[Array, Array, Array]:
        data, x = self.data, self.data.sample
        means = data.exposed(self.poisson_mu)
        small = negligible_alpha(means)
        if self.is_mu_fixed:
            return small, beyond_every_peak(data, means.max(1), misfit_of(data, means)), small
        if data.exposure is None:  # there is only one peak, so start at the moment estimate
            excess = data.average((x - means) ** 2) - data.rate
            guess = np.where(excess <= 0, 0, excess / data.rate**2)
            return guess, guess, small
        high = beyond_every_peak(data, (x / data.exposure).max(1) * data.exposure.max(1), 0)
        return np.where(data.rate == 0, 0, small), np.where(data.rate == 0, 0, high), small

    def mu_at(self, alpha: Array, rows: Array) -> Array:
        if self.is_mu_fixed or self.data.exposure is None:
            return np.asarray(self.poisson_mu[rows])
        return _best_mean(self.data.rows(rows), alpha, self.poisson_mu[rows])

    def rough_height(self, alpha: Array, rows: Array) -> Array:
        return self.data.rows(rows).likelihood(GENERALIZED, self.mu_at(alpha, rows), alpha).value

    def at(self, alpha: Array, rows: Array) -> Point:
        point, of_mu, mixed = derivatives(self.data.rows(rows), self.mu_at(alpha, rows), alpha)
        return point if self.is_mu_fixed else point._replace(bend=point.bend - mixed**2 / of_mu)


def _best_mean(data: Observations, alpha: Array, mu: Array) -> Array:
    """Newton's method on the sum of (x - m) p, which falls and is convex in mu."""
    x, dispersion = data.sample, alpha[:, None]
    steepness = data.exposed(np.ones_like(mu)) * (1 + dispersion * x)
    for _ in range(_MOST_NEWTON_STEPS):
        data.check_limits()
        means = data.exposed(mu)
        p = 1 / (1 + dispersion * means)
        step = data.average((x - means) * p) / data.average(steepness * p * p)
        is_moving = (mu > 0) & (np.abs(step) > 1e-9 * mu)  # the error left is this squared
        mu = np.maximum(mu + step, mu / 10)
        if not is_moving.any():
            break
    return np.where(is_moving, np.nan, mu)
