"""Estimators for the continuous distributions."""

import numpy as np
from scipy.special import digamma

from probserve.engine.fits.observations import Estimate, Fixed, Observations, Status
from probserve.engine.fits.solving import falling_root
from probserve.engine.fits.special import digamma_gap, inverse_digamma, log_shortfall, trigamma_gap
from probserve.tensors import Array


def uniform(data: Observations, _: Fixed) -> Estimate:
    return Estimate({"low": data.sample.min(1), "high": data.sample.max(1)}, {}, Status.ON_BOUNDARY)


def normal(data: Observations, fixed: Fixed) -> Estimate:
    mu = fixed["mu"] if "mu" in fixed else data.exact_average(data.sample)
    sigma = fixed.get("sigma")
    if sigma is None:
        deviations = data.sample - mu[:, None]
        scale = np.abs(deviations).max(1)  # keeps the squares in range
        sigma = scale * np.sqrt(data.average((deviations / scale[:, None]) ** 2))
    error = sigma / np.sqrt(data.size)
    return Estimate({"mu": mu, "sigma": sigma}, {"mu": error, "sigma": error / np.sqrt(2)})


def exponential(data: Observations, _: Fixed) -> Estimate:
    lam = 1 / data.exact_average(data.sample)
    return Estimate({"lam": lam}, {"lam": lam / np.sqrt(data.size)})


def gamma(data: Observations, fixed: Fixed) -> Estimate:
    if "beta" in fixed:
        alpha = inverse_digamma(np.log(fixed["beta"]) + data.exact_average(np.log(data.sample)))
        error = np.sqrt(alpha / (data.size * (trigamma_gap(alpha) + 1)))
        return Estimate({"alpha": alpha}, {"alpha": error})

    mean = data.exact_average(data.sample)
    if "alpha" in fixed:
        beta = fixed["alpha"] / mean
        return Estimate({"beta": beta}, {"beta": beta / np.sqrt(data.size * fixed["alpha"])})

    spread = data.average(log_shortfall(data.sample, mean[:, None]))
    # The gap lies between 1/(2 alpha) and 1/alpha.
    alpha, status = falling_root(lambda at, rows: digamma_gap(at) / spread[rows] - 1, 0.5 / spread)
    beta, gap = alpha / mean, trigamma_gap(alpha)
    errors = {
        "alpha": np.sqrt(alpha / (data.size * gap)),
        "beta": beta * np.sqrt((gap + 1) / (data.size * gap * alpha)),
    }
    return Estimate({"alpha": alpha, "beta": beta}, errors, status)


def dirichlet(data: Observations, _: Fixed) -> Estimate:
    """Given their total, each alpha follows from its own equation. So only the total is sought."""
    mean_logs = data.exact_average(np.log(data.sample))

    def alpha_at(total: Array, rows: Array) -> Array:
        return inverse_digamma(digamma(total)[:, None] + mean_logs[rows])

    # The likelihood has no maximum unless the geometric means sum to less than 1.
    guess = (mean_logs.shape[1] - 1) / (-2 * np.log(np.exp(mean_logs).sum(1)))
    varies = (data.sample != data.sample[:, :1]).any((1, 2))
    total, status = falling_root(
        lambda at, rows: alpha_at(at, rows).sum(1) / at - 1,
        np.where(varies & np.isfinite(mean_logs).all(1), guess, np.nan),
    )
    alpha = alpha_at(total, np.arange(len(total)))

    # The information is diagonal less rank one. 1/trigamma(z) is z less a remainder, and the
    # leading terms cancel on paper.
    def remainder(z: Array) -> Array:
        return np.asarray(z / (1 + 1 / trigamma_gap(z)))

    diagonal = alpha / (1 + trigamma_gap(alpha))
    coupling = remainder(alpha).sum(1) - remainder(total)
    variances = (diagonal + diagonal**2 / coupling[:, None]) / data.size[:, None]
    return Estimate({"alpha": alpha}, {"alpha": np.sqrt(variances)}, status)
