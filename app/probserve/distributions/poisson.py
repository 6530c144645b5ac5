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
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.regression import CountRegression
from probserve.distributions.common.special import is_count, over, sc
from probserve.estimation.outcomes import Status
from probserve.fields import EXPOSURE, NONNEGATIVE
from probserve.tensors import Array


def _textbook(x: Array, lam: Array) -> Terms:
    return Terms(is_count(x), sc.xlogy(x, lam) - lam - sc.gammaln(x + 1), (0, over(x, lam) - 1))


_TAILS = TextbookTails(
    ends=lambda lam: (0, np.where(lam == 0, 0, np.inf)),
    both=lambda x, lam: (sc.gammaincc(x + 1, lam), sc.gammainc(x + 1, lam)),
    by_density=lambda *_: (0, -1),
)


def _estimate(data: Sample, _: Fixed) -> Estimate:
    lam = data.mean
    error = lam / np.sqrt(data.size * lam * data.mean_exposure)
    return Estimate({"lam": lam}, {"lam": error}, Status.of(on_boundary=lam == 0))


POISSON = Distribution(
    "poisson",
    COUNTS,
    (parameter("lam", "The mean.", NONNEGATIVE, 3),),
    _textbook,
    _estimate,
    _TAILS,
    COUNT_COSTS,
    regression=CountRegression,
    fit_passes=2,
    is_discrete=True,
    per=EXPOSURE,
    foreign_names=dict.fromkeys(("mu", "rate", "mean"), "lam is the mean"),
)
