"""The Dirichlet distribution."""

import numpy as np

from probserve.distributions.common.distribution import (
    Costs,
    Distribution,
    Terms,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.observations import ROUNDING, Sample
from probserve.distributions.common.special import (
    in_pieces,
    inverse_digamma,
    over,
    sc,
    trigamma_gap,
)
from probserve.estimation.coordinates import positive_maximum
from probserve.estimation.matrices import outer
from probserve.estimation.objective import Derivatives
from probserve.fields import POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, alpha: Array) -> Terms:
    total = alpha.sum(-1, keepdims=True)
    value = sc.gammaln(total) + (sc.xlogy(alpha - 1, x) - sc.gammaln(alpha)).sum(-1, keepdims=True)
    by_alpha = np.log(x) + sc.digamma(total) - sc.digamma(alpha)
    return Terms(x >= 0, value, (over(alpha - 1, x), by_alpha))


def _estimate(data: Sample, _: Fixed) -> Estimate:
    """Given their total, each alpha follows from its mean logarithm, so only that is sought."""
    mean_logs, first = data.exact_average(lambda part: np.log(part.sample)), data.first

    def components(total: Array, rows: Array) -> tuple[Array, Array]:
        digammas = sc.digamma(total)[:, None] + mean_logs[rows]
        alpha = in_pieces(inverse_digamma, digammas, data.check_limits)
        return alpha, in_pieces(trigamma_gap, alpha, data.check_limits)

    def profile(total: Array, rows: Array) -> Derivatives:
        """With ln Gamma of the alphas' sum replaced by its tangent at `total`, which lies below."""
        (alpha, gaps), gap = components(total, rows), trigamma_gap(total)
        excess = alpha.sum(1) / total - 1
        value = sc.gammaln(total) + sc.digamma(total) * total * excess
        value += (alpha * mean_logs[rows] - sc.gammaln(alpha)).sum(1)
        change = (gap * alpha.sum(1) - (1 + gap) * (alpha / (1 + 1 / gaps)).sum(1)) / total**2
        second = (1 + gap) * change - excess * gap / total  # exact where the excess is 0
        return Derivatives.of_one_unknown(value, (1 + gap) * excess, second)

    # The likelihood has no maximum unless the geometric means sum to less than 1.
    guess = (mean_logs.shape[1] - 1) / (-2 * np.log(np.exp(mean_logs).sum(1)))
    varies = data.any(lambda part: np.abs(part.sample / first - 1) > ROUNDING)
    has_maximum = varies & np.isfinite(mean_logs).all(1) & (guess > 0)
    total, status = positive_maximum(profile, np.where(has_maximum, guess, np.nan))
    alpha, gaps = components(total, np.arange(len(total)))

    # The information is diagonal less rank one. 1/trigamma(z) is z less a remainder, and the
    # leading terms cancel on paper.
    diagonal = alpha / (1 + gaps)
    coupling = (alpha / (1 + 1 / gaps)).sum(1) - total / (1 + 1 / trigamma_gap(total))
    shared = diagonal**2 / coupling[:, None]
    errors = np.sqrt((diagonal + shared) / data.size[:, None])
    loadings = np.sqrt(shared / (diagonal + shared))
    return Estimate({"alpha": alpha}, {"alpha": errors}, status, lambda: outer(loadings, loadings))


DIRICHLET = Distribution(
    "dirichlet",
    sample("x >= 0, summing to 1 along the last axis", 0.2, 0.3, 0.5),
    (parameter("alpha", "The concentrations, along the last axis.", POSITIVE, 2, 3, 4),),
    _textbook,
    _estimate,
    costs=Costs(draw=4),
    has_components=True,
    fit_passes=4,
    poles=(0,),
    foreign_names={"concentration": "alpha is the concentration"},
)
