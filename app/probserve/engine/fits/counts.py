"""Estimators for the distributions of counts."""

import numpy as np

from probserve.engine.fits.dispersion import mean_and_dispersion
from probserve.engine.fits.observations import Estimate, Fixed, Observations, Status
from probserve.engine.fits.solving import falling_root, slope
from probserve.tensors import Array


def poisson(data: Observations, _: Fixed) -> Estimate:
    lam = data.rate
    error = lam / np.sqrt(data.size * lam * data.mean_exposure)
    return Estimate({"lam": lam}, {"lam": error}, Status.on_boundary_where(lam == 0))


def generalized_negative_binomial(data: Observations, fixed: Fixed) -> Estimate:
    found = mean_and_dispersion(data, fixed)
    errors = {
        "mu": found.mu * np.sqrt(found.log_mu_variance),
        "alpha": np.sqrt(found.alpha_variance),
    }
    return Estimate({"mu": found.mu, "alpha": found.alpha}, errors, found.status)


def negative_binomial(data: Observations, fixed: Fixed) -> Estimate:
    if "k" in fixed:
        k, mean = fixed["k"], data.rate
        p = k / (k + mean)
        error = np.where(mean == 0, np.nan, p * np.sqrt(mean / (k + mean) / (data.size * k)))
        return Estimate({"p": p}, {"p": error}, Status.on_boundary_where(mean == 0))

    if "p" in fixed:
        p = fixed["p"]

        def by_k(k: Array, rows: Array) -> Array:
            return data.rows(rows).likelihood("negative_binomial", k, p[rows]).gradients[0]

        k, status = falling_root(by_k, data.rate * p / (1 - p))
        information = -slope(lambda at: by_k(at, np.arange(len(k))), k, k)
        return Estimate({"k": k}, {"k": information**-0.5}, status)

    # At a maximum, the information carries over to other parameters through their Jacobian.
    mu, alpha, status, log_mu_variance, alpha_variance, covariance = mean_and_dispersion(data, {})
    k, p = 1 / alpha, 1 / (1 + mu * alpha)
    odds_error = mu * np.sqrt(alpha**2 * log_mu_variance + alpha_variance + 2 * alpha * covariance)
    errors = {"k": k**2 * np.sqrt(alpha_variance), "p": p**2 * odds_error}
    return Estimate({"k": k, "p": p}, errors, status)
