"""The exponential distribution, by rate."""

import numpy as np

from probserve.distributions.common.distribution import (
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.observations import Sample
from probserve.fields import POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, lam: Array) -> Terms:
    return Terms(x >= 0, np.log(lam) - lam * x, (-lam, 1 / lam - x))


_TAILS = TextbookTails(
    ends=lambda _: (0, np.inf),
    both=lambda x, lam: (-np.expm1(-lam * x), np.exp(-lam * x)),
    by_density=lambda x, lam: (1, x / lam),
    inverse=lambda tail, log_tail, is_upper, lam: (
        -np.where(is_upper, log_tail, np.log1p(-tail)) / lam
    ),
)


def _estimate(data: Sample, _: Fixed) -> Estimate:
    lam = 1 / data.mean
    return Estimate({"lam": lam}, {"lam": lam / np.sqrt(data.size)})


EXPONENTIAL = Distribution(
    "exponential",
    sample("x >= 0", 0.5, 1, 3),
    (parameter("lam", "The rate, which is 1/scale.", POSITIVE, 1.5),),
    _textbook,
    _estimate,
    _TAILS,
    fit_passes=2,
    foreign_names={"scale": "lam is 1/scale", "rate": "lam is the rate"},
)
