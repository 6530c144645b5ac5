"""Estimators for the distributions of counts."""

from typing import NamedTuple

import numpy as np

from probserve.engine.fits.observations import ROUNDING, Estimate, Fixed, Observations, Status
from probserve.engine.fits.solving import falling_root, slope
from probserve.tensors import Array

_GENERALIZED = "generalized_negative_binomial"
_MOST_NEWTON_STEPS = 200


def poisson(data: Observations, _: Fixed) -> Estimate:
    lam = _rate(data)
    error = np.sqrt(lam / (data.size * _mean_exposure(data)))
    is_zero = lam == 0
    return Estimate({"lam": lam}, {"lam": np.where(is_zero, np.nan, error)}, _boundary(is_zero))


def generalized_negative_binomial(data: Observations, fixed: Fixed) -> Estimate:
    found = _mean_and_dispersion(data, fixed)
    errors = {"mu": np.sqrt(found.mu_variance), "alpha": np.sqrt(found.alpha_variance)}
    return Estimate({"mu": found.mu, "alpha": found.alpha}, errors, found.status)


def negative_binomial(data: Observations, fixed: Fixed) -> Estimate:
    if "k" in fixed:
        k, mean = fixed["k"], _rate(data)
        p = k / (k + mean)
        error = np.where(mean == 0, np.nan, p * np.sqrt(mean / (k + mean) / (data.size * k)))
        return Estimate({"p": p}, {"p": error}, _boundary(mean == 0))

    if "p" in fixed:
        p = fixed["p"]

        def by_k(k: Array, rows: Array) -> Array:
            return data.rows(rows).likelihood("negative_binomial", k, p[rows]).gradients[0]

        k, status = falling_root(by_k, _rate(data) * p / (1 - p))
        information = -slope(lambda at: by_k(at, np.arange(len(k))), k, k)
        return Estimate({"k": k}, {"k": information**-0.5}, status)

    # At a maximum, the information carries over to other parameters through their Jacobian.
    mu, alpha, status, mu_variance, alpha_variance, covariance = _mean_and_dispersion(data, {})
    k, p = 1 / alpha, 1 / (1 + mu * alpha)
    of_product = alpha**2 * mu_variance + mu**2 * alpha_variance + 2 * alpha * mu * covariance
    errors = {"k": k**2 * np.sqrt(alpha_variance), "p": p**2 * np.sqrt(of_product)}
    return Estimate({"k": k, "p": p}, errors, status)


def _boundary(is_on_it: Array) -> Array:
    return np.where(is_on_it, Status.ON_BOUNDARY, Status.CONVERGED)


def _exposure(data: Observations) -> Array | float:
    return 1.0 if data.exposure is None else data.exposure


def _mean_exposure(data: Observations) -> Array | float:
    return 1.0 if data.exposure is None else data.exact_average(data.exposure)


def _rate(data: Observations) -> Array:
    return data.exact_average(data.sample) / _mean_exposure(data)


class _MeanAndDispersion(NamedTuple):
    mu: Array
    alpha: Array
    status: Array
    mu_variance: Array
    alpha_variance: Array
    covariance: Array


def _mean_and_dispersion(data: Observations, fixed: Fixed) -> _MeanAndDispersion:
    """Follows the profile likelihood in alpha, along which mu is at its best."""
    rate = _rate(data)
    start = fixed.get("mu", rate)

    def mu_at(alpha: Array, rows: Array) -> Array:
        if "mu" in fixed or data.exposure is None:
            return np.asarray(start[rows])
        return _best_mean(data.rows(rows), alpha, start[rows])

    def by_alpha(alpha: Array, rows: Array) -> Array:
        return data.rows(rows).likelihood(_GENERALIZED, mu_at(alpha, rows), alpha).gradients[1]

    if "alpha" in fixed:
        alpha, status = fixed["alpha"], _boundary(rate == 0)
    else:
        means = start[:, None] * _exposure(data)
        variance, mean = data.average((data.sample - means) ** 2), data.average(data.sample)
        excess = variance - mean  # twice the average gradient at alpha = 0
        is_poisson = np.isfinite(excess) & (excess <= ROUNDING * (variance + mean))
        # With a fixed mean and no count above 0, the likelihood grows with alpha for ever.
        guess = np.where(is_poisson | (rate == 0), np.nan, excess / data.average(means**2))
        alpha, status = falling_root(by_alpha, guess)
        alpha[is_poisson], status[is_poisson] = 0, Status.ON_BOUNDARY
    mu = mu_at(alpha, np.arange(len(rate)))
    return _MeanAndDispersion(mu, alpha, status, *_covariance(data, fixed, mu, alpha))


def _best_mean(data: Observations, alpha: Array, mu: Array) -> Array:
    """Newton's method on the sum of (x - m) p, which falls and is convex in mu."""
    x, exposure, dispersion = data.sample, _exposure(data), alpha[:, None]
    steepness = exposure * (1 + dispersion * x)
    for _ in range(_MOST_NEWTON_STEPS):
        means = mu[:, None] * exposure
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
    """The inverse observed information. At alpha = 0, mu has the Poisson distribution's."""
    means = mu[:, None] * _exposure(data)
    p = 1 / (1 + alpha[:, None] * means)
    deviations = (data.sample - means) * p
    of_mu = data.size * data.average(means * p + deviations * (2 - p)) / mu**2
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
    mixed = data.size * data.average(deviations * means * p) / mu
    determinant = of_mu * of_alpha - mixed**2
    mu_variance = np.where(alpha == 0, 1 / of_mu, of_alpha / determinant)
    return mu_variance, of_mu / determinant, -mixed / determinant
