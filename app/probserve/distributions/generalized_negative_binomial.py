"""The negative binomial distribution, by mean and dispersion."""

import numpy as np

from probserve.distributions.common.dispersion import (
    DispersedRegression,
    mean_and_dispersion,
    start_in_part,
)
from probserve.distributions.common.distribution import (
    COUNT_COSTS,
    COUNTS,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
)
from probserve.distributions.common.special import is_count, log_choose, over, sc
from probserve.distributions.poisson import POISSON
from probserve.fields import EXPOSURE, NONNEGATIVE
from probserve.tensors import Array


def _textbook(x: Array, mu: Array, alpha: Array) -> Terms:
    k, p, log_p = 1 / alpha, 1 / (1 + mu * alpha), -np.log1p(mu * alpha)
    value = log_choose(x, k) + k * log_p + sc.xlogy(x, mu * alpha * p)
    by_alpha = k * (x - mu) * p - k * k * (sc.digamma(x + k) - sc.digamma(k) + log_p)
    # Below this, the series at 0 is nearer to the truth than what survives the cancellation above.
    is_nearly_poisson = alpha * (1 + np.abs(x) + mu) < 3e-4
    second_term = mu * mu * (x - 2 * mu / 3) - x * (x - 1) * (2 * x - 1) / 6
    series = ((x - mu) ** 2 - x) / 2 + alpha * second_term
    return Terms(
        is_count(x),
        np.where(alpha == 0, POISSON.textbook(x, mu).log_density, value),
        (0, (over(x, mu) - 1) * p, np.where(is_nearly_poisson, series, by_alpha)),
    )


def _both(x: Array, mu: Array, alpha: Array) -> tuple[Array, Array]:
    """By whichever of p and 1 - p has its digits."""
    odds, k, b = mu * alpha, 1 / alpha, x + 1
    is_poisson, cdf, sf = alpha * (b + mu) < 1e-17, np.empty(x.shape), np.empty(x.shape)
    for is_chosen, lower, upper, arguments in (
        (is_poisson, sc.gammaincc, sc.gammainc, (b, mu)),
        (~is_poisson & (odds < 1), sc.betaincc, sc.betainc, (b, k, odds / (1 + odds))),
        (~is_poisson & ~(odds < 1), sc.betainc, sc.betaincc, (k, b, 1 / (1 + odds))),
    ):
        chosen = [np.asarray(each)[is_chosen] for each in arguments]
        cdf[is_chosen], sf[is_chosen] = lower(*chosen), upper(*chosen)
    return cdf, sf


def _by_density(x: Array, mu: Array, alpha: Array) -> tuple[float, Array, Array]:
    is_nearly_poisson = (alpha * (1 + x + mu) < 1e-6) | (mu == 0)
    by_alpha = np.where(is_nearly_poisson, mu * (mu - x) / 2, np.nan)
    return 0, -(1 + alpha * x) / (1 + alpha * mu), by_alpha


_TAILS = TextbookTails(
    ends=lambda mu, _: (0, np.where(mu == 0, 0, np.inf)), both=_both, by_density=_by_density
)


GENERALIZED_NEGATIVE_BINOMIAL = Distribution(
    "generalized_negative_binomial",
    COUNTS,
    (
        parameter("mu", "The mean.", NONNEGATIVE, 3),
        parameter("alpha", "The dispersion: the variance is mu + alpha mu^2.", NONNEGATIVE, 0.5),
    ),
    _textbook,
    mean_and_dispersion,
    _TAILS,
    COUNT_COSTS,
    partial_estimator=start_in_part,
    regression=DispersedRegression,
    is_discrete=True,
    per=EXPOSURE,
    foreign_names={name: f"alpha is 1/{name}" for name in ("k", "size", "phi", "theta")},
)
