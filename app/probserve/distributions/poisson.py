"""The Poisson distribution."""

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
from probserve.distributions.common.special import is_count, over, sc
from probserve.fields import NONNEGATIVE
from probserve.tensors import Array


def _textbook(x: Array, lam: Array) -> Terms:
    return Terms(is_count(x), sc.xlogy(x, lam) - lam - sc.gammaln(x + 1), (0, over(x, lam) - 1))


def _second_partials(x: Array, lam: Array) -> tuple[float, Array]:
    return 0, -over(x, lam**2)


_TAILS = TextbookTails(
    ends=lambda lam: (0, np.where(lam == 0, 0, np.inf)),
    both=lambda x, lam: (sc.gammaincc(x + 1, lam), sc.gammainc(x + 1, lam)),
    by_density=lambda *_: (0, -1),
)


def _estimate(data: Observations, _: Fixed) -> Estimate:
    lam = data.rate
    error = lam / np.sqrt(data.size * lam * data.mean_exposure)
    return Estimate({"lam": lam}, {"lam": error}, Status.on_boundary_where(lam == 0))


POISSON = Distribution(
    "poisson",
    COUNTS,
    (parameter("lam", "The mean.", NONNEGATIVE, 3),),
    _textbook,
    _second_partials,
    _estimate,
    _TAILS,
    COUNT_COSTS,
    is_discrete=True,
    takes_exposure=True,
    foreign_names=dict.fromkeys(("mu", "rate", "mean"), "lam is the mean"),
)
