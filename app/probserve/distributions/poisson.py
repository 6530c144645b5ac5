"""The Poisson distribution."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from probserve.distributions.common.distribution import (
    COUNT_COSTS,
    COUNTS,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
)
from probserve.distributions.common.observations import Estimate, Fixed, Observations, Status
from probserve.distributions.common.regression import LARGEST_EXPONENT, Regression, log_exposure
from probserve.distributions.common.special import is_count, over, sc
from probserve.fields import NONNEGATIVE
from probserve.tensors import Array


def _textbook(x: Array, lam: Array) -> Terms:
    return Terms(is_count(x), sc.xlogy(x, lam) - lam - sc.gammaln(x + 1), (0, over(x, lam) - 1))


_TAILS = TextbookTails(
    ends=lambda lam: (0, np.where(lam == 0, 0, np.inf)),
    both=lambda x, lam: (sc.gammaincc(x + 1, lam), sc.gammainc(x + 1, lam)),
    by_density=lambda *_: (0, -1),
)


def _estimate(data: Observations, _: Fixed) -> Estimate:
    lam = data.rate
    error = lam / np.sqrt(data.size * lam * data.mean_exposure)
    return Estimate({"lam": lam}, {"lam": error}, Status.on_boundary_where(lam == 0))


class PoissonRegression(Regression):
    """The predictor is the logarithm of the mean."""

    offset = staticmethod(log_exposure)

    @staticmethod
    def parameters(mean: Array, scale: Array) -> tuple[Array, ...]:
        return (mean,)

    @staticmethod
    def start(data: Observations) -> Array:
        usual = data.exposed(data.average(data.sample) / data.mean_exposure)
        return np.asarray(np.log(data.sample + np.fmin(usual + 1e-10, 0.5)))

    @cached_property
    def means(self) -> Array:
        return np.asarray(np.exp(self.predictor.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)))

    @cached_property
    def score(self) -> Array:
        return np.asarray(self.data.sample - self.means)

    @cached_property
    def expected(self) -> Array:
        return self.means

    def loglik(self) -> Array:
        return self._loglik_of("poisson")

    def _loglik_of(self, distribution: str, *others: Array) -> Array:
        data = replace(self.data, exposure=self.means)
        value = data.likelihood(distribution, np.ones(len(self.means)), *others).value
        if self.predictor.min(initial=0) < -LARGEST_EXPONENT:
            value += data.total(data.sample * np.minimum(self.predictor + LARGEST_EXPONENT, 0))
        return value


POISSON = Distribution(
    "poisson",
    COUNTS,
    (parameter("lam", "The mean.", NONNEGATIVE, 3),),
    _textbook,
    _estimate,
    _TAILS,
    COUNT_COSTS,
    regression=PoissonRegression,
    is_discrete=True,
    takes_exposure=True,
    foreign_names=dict.fromkeys(("mu", "rate", "mean"), "lam is the mean"),
)
