"""The negative binomial distribution, by mean and dispersion."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from probserve.distributions.common.dispersion import (
    GENERALIZED,
    beyond_every_peak,
    derivatives,
    mean_and_dispersion,
    misfit_of,
    negligible_alpha,
)
from probserve.distributions.common.distribution import (
    COUNT_COSTS,
    COUNTS,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
)
from probserve.distributions.common.observations import Estimate, Fixed, Observations
from probserve.distributions.common.regression import Respond, ScaledRegression
from probserve.distributions.common.solving import Point
from probserve.distributions.common.special import is_count, log_choose, over, sc
from probserve.distributions.poisson import POISSON, PoissonRegression
from probserve.fields import NONNEGATIVE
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


def _estimate(data: Observations, fixed: Fixed) -> Estimate:
    mu, alpha, status, log_mu_variance, alpha_variance, covariance = mean_and_dispersion(
        data, fixed
    )
    errors = {"mu": mu * np.sqrt(log_mu_variance), "alpha": np.sqrt(alpha_variance)}
    loadings = {"mu": 1, "alpha": covariance / np.sqrt(log_mu_variance * alpha_variance)}
    return Estimate({"mu": mu, "alpha": alpha}, errors, status, loadings)


class _Regression(PoissonRegression, ScaledRegression):
    scale_name = "alpha"

    @staticmethod
    def parameters(mean: Array, scale: Array) -> tuple[Array, ...]:
        return mean, scale

    @cached_property
    def _p(self) -> Array:
        return np.asarray(1 / (1 + self.scale * self.means))

    @cached_property
    def score(self) -> Array:
        return np.asarray((self.data.sample - self.means) * self._p)

    @cached_property
    def expected(self) -> Array:
        return np.asarray(self.means * self._p)

    @cached_property
    def observed(self) -> Array:
        return np.asarray(self.expected * (1 + self.scale * self.data.sample) * self._p)

    @cached_property
    def mixed(self) -> Array:
        return np.asarray(-self.score * self.expected)

    def loglik(self) -> Array:
        return self._loglik_of(GENERALIZED, self.scale[:, 0])

    def by_scale(self) -> Point:
        alpha = self.scale[:, 0]
        return derivatives(replace(self.data, exposure=self.means), np.ones_like(alpha), alpha)[0]

    def growth(self, shift: Array, respond: Respond) -> tuple[Array, Array]:
        """The score's own second derivative says how `shift` changes."""
        alpha, p, m = self.scale, self._p, self.expected
        growth = p * shift - m
        score_change = self.mixed - self.observed * shift
        observed_change = self.observed * growth + m * (self.score + alpha * score_change)
        acceleration = respond(self.mixed * growth - m * score_change - observed_change * shift)
        return growth, p * (acceleration - m * (1 + alpha * shift) * shift) - m * growth

    def scales_to_survey(self) -> tuple[Array, Array]:
        data, means = self.data, np.where(self.data.weights > 0, self.means, self.data.sample)
        largest = np.maximum(means, data.sample).max(1)
        # A vast misfit is gone once the means are refitted.
        misfit = np.minimum(misfit_of(data, means), 1e3)
        return negligible_alpha(means), beyond_every_peak(data, largest, misfit)


GENERALIZED_NEGATIVE_BINOMIAL = Distribution(
    GENERALIZED,
    COUNTS,
    (
        parameter("mu", "The mean.", NONNEGATIVE, 3),
        parameter("alpha", "The dispersion: the variance is mu + alpha mu^2.", NONNEGATIVE, 0.5),
    ),
    _textbook,
    _estimate,
    _TAILS,
    COUNT_COSTS,
    regression=_Regression,
    is_discrete=True,
    takes_exposure=True,
    fit_passes=32,
    foreign_names={name: f"alpha is 1/{name}" for name in ("k", "size", "phi", "theta")},
)
