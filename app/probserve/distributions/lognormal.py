"""The lognormal distribution: that of a sample whose logarithm is normal."""

from dataclasses import replace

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
from probserve.distributions.common.special import sc
from probserve.distributions.normal import NORMAL
from probserve.fields import FINITE, POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, mu: Array, sigma: Array) -> Terms:
    _, value, (by_log, *others) = NORMAL.textbook(np.log(x), mu, sigma)
    return Terms(x > 0, value - np.log(x), ((by_log - 1) / x, *others))


_TAILS = TextbookTails(
    ends=lambda *_: (0, np.inf),
    both=lambda x, mu, sigma: (
        sc.ndtr((np.log(x) - mu) / sigma),
        sc.ndtr((mu - np.log(x)) / sigma),
    ),
    by_density=lambda x, mu, sigma: (1, -x, x * (mu - np.log(x)) / sigma),
    inverse=lambda _, log_tail, is_upper, mu, sigma: np.exp(
        mu + np.where(is_upper, -sigma, sigma) * sc.ndtri_exp(log_tail)
    ),
    log_of=lambda x, is_upper, mu, sigma: sc.log_ndtr(
        np.where(is_upper, -1, 1) * (np.log(x) - mu) / sigma
    ),
)


def _estimate(data: Sample, fixed: Fixed) -> Estimate:
    return NORMAL.estimate(data.map(lambda part: replace(part, sample=np.log(part.sample))), fixed)


LOGNORMAL = Distribution(
    "lognormal",
    sample("x > 0", 0.5, 1, 3),
    (
        parameter("mu", "The mean of ln x.", FINITE, 0.25),
        parameter("sigma", "The standard deviation of ln x.", POSITIVE, 0.75),
    ),
    _textbook,
    _estimate,
    _TAILS,
    fit_passes=4,
    poles=(0,),
    foreign_names={
        **dict.fromkeys(("meanlog", "mean"), "mu is the mean of ln x"),
        **dict.fromkeys(("s", "sdlog", "sd", "shape"), "sigma is the standard deviation of ln x"),
        "scale": "mu is ln(scale), for SciPy's scale",
        "loc": "there is no shift: subtract SciPy's loc from the sample. mu is the mean of ln x",
    },
)
