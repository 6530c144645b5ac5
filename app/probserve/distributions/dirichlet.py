"""The Dirichlet distribution."""

import numpy as np

from probserve.distributions.common.distribution import (
    Costs,
    Distribution,
    Terms,
    parameter,
    sample,
)
from probserve.distributions.common.observations import ROUNDING, Estimate, Fixed, Observations
from probserve.distributions.common.solving import falling_root
from probserve.distributions.common.special import inverse_digamma, over, sc, trigamma_gap
from probserve.fields import POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, alpha: Array) -> Terms:
    total = alpha.sum(-1, keepdims=True)
    value = sc.gammaln(total) + (sc.xlogy(alpha - 1, x) - sc.gammaln(alpha)).sum(-1, keepdims=True)
    by_alpha = np.log(x) + sc.digamma(total) - sc.digamma(alpha)
    return Terms(x >= 0, value, (over(alpha - 1, x), by_alpha))


def _estimate(data: Observations, _: Fixed) -> Estimate:
    """Given their total, each alpha follows from its own equation. So only the total is sought."""
    mean_logs = data.exact_average(np.log(data.sample))

    def alpha_at(total: Array, rows: Array) -> Array:
        return data.in_pieces(inverse_digamma, sc.digamma(total)[:, None] + mean_logs[rows])

    def excess(total: Array, rows: Array) -> tuple[Array, Array]:
        alpha = alpha_at(total, rows)
        gaps, gap = data.in_pieces(trigamma_gap, alpha), trigamma_gap(total)
        derivative = (gap * alpha.sum(1) - (1 + gap) * (alpha / (1 + 1 / gaps)).sum(1)) / total**2
        return alpha.sum(1) / total - 1, derivative

    # The likelihood has no maximum unless the geometric means sum to less than 1.
    guess = (mean_logs.shape[1] - 1) / (-2 * np.log(np.exp(mean_logs).sum(1)))
    varies = (np.abs(data.sample / data.sample[:, :1] - 1) > ROUNDING).any((1, 2))
    total, status = falling_root(
        excess, np.where(varies & np.isfinite(mean_logs).all(1), guess, np.nan)
    )
    alpha = alpha_at(total, np.arange(len(total)))

    # The information is diagonal less rank one. 1/trigamma(z) is z less a remainder, and the
    # leading terms cancel on paper.
    gaps = data.in_pieces(trigamma_gap, alpha)
    diagonal = alpha / (1 + gaps)
    coupling = (alpha / (1 + 1 / gaps)).sum(1) - total / (1 + 1 / trigamma_gap(total))
    shared = diagonal**2 / coupling[:, None]
    errors = np.sqrt((diagonal + shared) / data.size[:, None])
    loadings = np.sqrt(shared / (diagonal + shared))
    return Estimate({"alpha": alpha}, {"alpha": errors}, status, {"alpha": loadings})


DIRICHLET = Distribution(
    "dirichlet",
    sample("x >= 0, summing to 1 along the last axis", 0.2, 0.3, 0.5),
    (parameter("alpha", "The concentrations, along the last axis.", POSITIVE, 2, 3, 4),),
    _textbook,
    _estimate,
    costs=Costs(draw=4),
    has_components=True,
    fit_passes=4,
    fits_logarithms=True,
    foreign_names={"concentration": "alpha is the concentration"},
)
