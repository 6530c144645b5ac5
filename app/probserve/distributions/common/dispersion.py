"""The negative binomial's mean and dispersion, for both of its parameterisations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.observations import (
    ROUNDING,
    Fixed,
    LogLikelihood,
    Observations,
    Status,
)
from probserve.distributions.common.solving import Root, falling_root, slope
from probserve.tensors import Array

_GENERALIZED = "generalized_negative_binomial"
_MOST_NEWTON_STEPS = 200
_SURVEY_STEP = 0.8  # in ln alpha
_MOST_SURVEY_STEPS = 64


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
        alpha, status = _nearest_maximum(profile)
        if profile.is_mu_fixed or data.exposure is not None:  # otherwise there is only one
            alpha, status = _highest_maximum(profile, Root(alpha, status))
    mu = profile.mu_at(alpha, np.arange(len(alpha)))
    return MeanAndDispersion(mu, alpha, status, *_covariance(data, fixed, mu, alpha))


@dataclass(frozen=True)
class _Profile:
    """The likelihood as a function of alpha, with mu at its best."""

    data: Observations
    poisson_mu: Array
    is_mu_fixed: bool

    def mu_at(self, alpha: Array, rows: Array) -> Array:
        if self.is_mu_fixed or self.data.exposure is None:
            return np.asarray(self.poisson_mu[rows])
        return _best_mean(self.data.rows(rows), alpha, self.poisson_mu[rows])

    def at(self, alpha: Array, rows: Array) -> LogLikelihood:
        return self.data.rows(rows).likelihood(_GENERALIZED, self.mu_at(alpha, rows), alpha)

    def gradient(self, alpha: Array, rows: Array) -> Array:
        return self.at(alpha, rows).gradients[1]


def _nearest_maximum(profile: _Profile) -> Root:
    """The maximum nearest the moment estimate of alpha, or 0 if the likelihood falls from 0."""
    data = profile.data
    means = data.exposed(profile.poisson_mu)
    variance, mean = data.average((data.sample - means) ** 2), data.average(data.sample)
    excess = variance - mean  # twice the average gradient at alpha = 0
    is_poisson = np.isfinite(excess) & (excess <= ROUNDING * (variance + mean))
    # With a fixed mean and no count above 0, the likelihood grows with alpha for ever.
    guess = np.where(is_poisson | (data.rate == 0), np.nan, excess / data.average(means**2))
    root = falling_root(profile.gradient, guess)
    root.value[is_poisson], root.status[is_poisson] = 0, Status.ON_BOUNDARY
    return root


def _highest_maximum(profile: _Profile, found: Root) -> Root:
    """Surveys the profile for another peak, and takes that if it is higher."""
    rows = np.arange(len(found.value))
    start = 0.1 / (1 + profile.data.exposed(profile.poisson_mu).max(1))
    span = np.log(_beyond_every_peak(profile)) - np.log(start)
    steps = np.where(np.isfinite(span), np.ceil(span / _SURVEY_STEP), -1).clip(
        max=_MOST_SURVEY_STEPS
    )
    guess, highest = np.full(len(rows), np.nan), np.full(len(rows), -np.inf)
    previous, was_rising = start.copy(), np.zeros(len(rows), bool)
    for step in range(int(steps.max()) + 1):
        left = rows[steps >= step]
        alpha = np.exp(np.log(start[left]) + span[left] * step / steps[left])
        height, (_, gradient) = profile.at(alpha, left)
        is_new = ~((previous[left] <= found.value[left]) & (found.value[left] <= alpha))
        is_best = was_rising[left] & (gradient <= 0) & is_new & (height > highest[left])
        best = left[is_best]
        guess[best], highest[best] = previous[best], height[is_best]
        previous[left], was_rising[left] = alpha, gradient > 0
    if np.isnan(guess).all():
        return found
    other = falling_root(profile.gradient, guess)
    is_higher = profile.at(other.value, rows).value > profile.at(found.value, rows).value
    return Root(*(np.where(is_higher, new, old) for new, old in zip(other, found, strict=True)))


def _beyond_every_peak(profile: _Profile) -> Array:
    """An alpha from which the likelihood only falls. Not finite if no count is above 0.

    By ln alpha, an observation of mean m has a slope below ln(1 + alpha m) / alpha, less 1 if its
    count is positive. A fixed mean adds at most x / (alpha m), where the best mean adds 0 in all.
    """
    data, x = profile.data, profile.data.sample
    if profile.is_mu_fixed:
        means = data.exposed(profile.poisson_mu)
        largest, misfit = means.max(1), data.average(np.where(x > 0, x / means, 0))
    else:
        exposure = data.exposed(np.ones(len(x)))
        largest, misfit = (x / exposure).max(1) * exposure.max(1), np.zeros(len(x))
    positive = data.average(x > 0)
    alpha = 1 / positive
    for _ in range(3):  # the logarithm settles at once, and the factor of 2 covers what is left
        alpha = 2 * (1 + np.logaddexp(0, np.log(alpha) + np.log(largest)) + misfit) / positive
    return np.asarray(alpha)


def _best_mean(data: Observations, alpha: Array, mu: Array) -> Array:
    """Newton's method on the sum of (x - m) p, which falls and is convex in mu."""
    x, dispersion = data.sample, alpha[:, None]
    steepness = data.exposed(np.ones_like(mu)) * (1 + dispersion * x)
    for _ in range(_MOST_NEWTON_STEPS):
        data.check_time()
        means = data.exposed(mu)
        p = 1 / (1 + dispersion * means)
        step = data.average((x - means) * p) / data.average(steepness * p * p)
        is_moving = (mu > 0) & (np.abs(step) > 1e-9 * mu)  # the error left is this squared
        mu = np.maximum(mu + step, mu / 10)
        if not is_moving.any():
            break
    return np.where(is_moving, np.nan, mu)


def _covariance(
    data: Observations, fixed: Fixed, mu: Array, alpha: Array
) -> tuple[Array, Array, Array]:
    """The inverse observed information of ln mu and alpha. At alpha = 0, ln mu has Poisson's."""
    means = data.exposed(mu)
    p = 1 / (1 + alpha[:, None] * means)
    deviations = (data.sample - means) * p
    of_mu = data.size * data.average(means * p + deviations * (2 - p))
    unknown = np.full_like(mu, np.nan)
    if "alpha" in fixed:
        return 1 / of_mu, unknown, unknown

    # The likelihood bends on the scale of alpha + 1/x.
    scale = alpha + 1 / (1 + np.maximum(data.sample, means).max(1))
    of_alpha = -slope(
        lambda at: data.likelihood(_GENERALIZED, mu, at).gradients[1],
        np.where(alpha > 0, alpha, np.nan),
        scale,
    )
    if "mu" in fixed:
        return unknown, 1 / of_alpha, unknown
    mixed = data.size * data.average(deviations * means * p)
    determinant = of_mu * of_alpha - mixed**2
    log_mu_variance = np.where(alpha == 0, 1 / of_mu, of_alpha / determinant)
    return log_mu_variance, of_mu / determinant, -mixed / determinant
