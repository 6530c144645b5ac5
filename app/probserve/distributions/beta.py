"""The beta distribution."""

import numpy as np

from probserve.distributions.common.distribution import (
    Costs,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Fixed, Start
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.special import over, sc
from probserve.fields import POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, alpha: Array, beta: Array) -> Terms:
    value = sc.xlogy(alpha - 1, x) + sc.xlog1py(beta - 1, -x) - sc.betaln(alpha, beta)
    by_x, total = over(alpha - 1, x) - over(beta - 1, 1 - x), sc.digamma(alpha + beta)
    by_shapes = np.log(x) + total - sc.digamma(alpha), np.log1p(-x) + total - sc.digamma(beta)
    return Terms((x >= 0) & (x <= 1), value, (by_x, *by_shapes))


def _inverse(tail: Array, _: Array, is_upper: Array, alpha: Array, beta: Array) -> Array:
    x = np.where(is_upper, sc.betainccinv(alpha, beta, tail), sc.betaincinv(alpha, beta, tail))
    return np.where(tail > 1e-100, x, np.nan)


_TAILS = TextbookTails(
    ends=lambda *_: (0, 1),
    both=lambda x, alpha, beta: (sc.betainc(alpha, beta, x), sc.betaincc(alpha, beta, x)),
    by_density=lambda *_: (1, np.nan, np.nan),
    sharpness=lambda _, alpha, beta: np.minimum(alpha, beta),
    inverse=_inverse,
)


def _estimate(data: Sample, fixed: Fixed) -> Start:
    """By the moments, in units of the mean so that no square underflows."""
    mean = data.mean
    if fixed:
        odds = mean / (1 - mean)
        return Start(
            {"alpha": fixed.get("beta", mean) * odds, "beta": fixed.get("alpha", mean) / odds}
        )
    variance = data.average(lambda part: (part.sample / mean[:, None] - 1) ** 2)
    alpha = data.average(lambda part: part.sample * (1 - part.sample)) / mean / variance
    return Start({"alpha": alpha, "beta": alpha * (1 - mean) / mean})


BETA = Distribution(
    "beta",
    sample("0 <= x <= 1", 0.125, 0.25, 0.75),
    (
        parameter("alpha", "The first shape. The mean is alpha / (alpha + beta).", POSITIVE, 2),
        parameter("beta", "The second shape.", POSITIVE, 3),
    ),
    _textbook,
    _estimate,
    _TAILS,
    Costs(tail=16, quantile=64, draw=8),
    poles=(0, 1),
    foreign_names={
        **dict.fromkeys(("a", "shape1", "concentration1"), "alpha is the first shape"),
        **dict.fromkeys(("b", "shape2", "concentration0"), "beta is the second shape"),
        **dict.fromkeys(("loc", "scale"), "the support is 0 to 1: pass (sample - loc) / scale"),
    },
)
