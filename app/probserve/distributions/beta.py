"""The beta distribution."""

from typing import Any

import numpy as np

from probserve.distributions.common.distribution import (
    Costs,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Estimate, Fixed, Start, maximum_likelihood
from probserve.distributions.common.observations import Observations, Sample
from probserve.distributions.common.special import over, sc
from probserve.fields import POSITIVE
from probserve.tensors import Array

_LARGE = 2.0**26  # at such shapes, little but the logarithms is left of the gradient
_LEAST_GAP = 1e-20  # below it, the data are constant to within rounding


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


def _guess(geometric_means: Array, gap: Array) -> Array:
    """Each shape's exp(digamma) is the total's times its geometric mean, and is near z - 1/2."""
    drops: Any = np.full((3, 1), 0.5)  # z - exp(digamma(z)), of the shapes and of their total
    for _ in range(4):
        total = (drops[0] + drops[1] - (1 - gap) * drops[2]) / gap
        shapes = drops[:2] + geometric_means * np.maximum(total - drops[2], 0)
        z = np.vstack([shapes, total])
        drops = 0.5 - 1 / (24 * z - 12 + 7 / (z + 0.5))
    return np.asarray(shapes)


def _estimate(data: Sample, fixed: Fixed) -> Estimate:
    """The data count only by their mean logarithms, which the kernel measures from their mean."""
    formula, mean = BETA.formulas[0], data.average(lambda part: part.sample)
    at_mean, shapes = data.stand_in(mean), [_LARGE / (1 - mean[:, None]), _LARGE / mean[:, None]]

    def scores(part: Observations) -> Array:
        return np.hstack(part.gradients(formula, shapes)[1:]).T

    tilt = data.reduce(scores) - scores(at_mean)
    shares, logs = np.array([mean, 1 - mean]), tilt / data.size
    gap = -(shares * np.expm1(logs)).sum(0)  # 1 less the two geometric means
    gap[~(gap > _LEAST_GAP * shares.prod(0))] = np.nan
    alpha, beta = _guess(shares * np.exp(logs), gap)
    if fixed:  # the other shape then matches the mean
        alpha, beta = shares / shares[::-1] * [fixed.get(name, mean) for name in ("beta", "alpha")]
    start = Start({"alpha": alpha, "beta": beta}, tilt={"alpha": tilt[0], "beta": tilt[1]})
    return maximum_likelihood(formula, at_mean, fixed, start)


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
    fit_passes=8,
    poles=(0, 1),
    foreign_names={
        **dict.fromkeys(("a", "shape1", "concentration1"), "alpha is the first shape"),
        **dict.fromkeys(("b", "shape2", "concentration0"), "beta is the second shape"),
        **dict.fromkeys(("loc", "scale"), "the support is 0 to 1: pass (sample - loc) / scale"),
    },
)
