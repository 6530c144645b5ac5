"""The negative binomial distribution: the failures before the k-th success."""

import numpy as np

from probserve.distributions.common.dispersion import mean_and_dispersion
from probserve.distributions.common.distribution import (
    COUNT_COSTS,
    COUNTS,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
)
from probserve.distributions.common.observations import Estimate, Fixed, Observations, Status
from probserve.distributions.common.solving import falling_root
from probserve.distributions.common.special import is_count, log_choose, over, sc
from probserve.fields import POSITIVE, PROBABILITY
from probserve.tensors import Array


def _textbook(x: Array, k: Array, p: Array) -> Terms:
    value = log_choose(x, k) + k * np.log(p) + sc.xlog1py(x, -p)
    by_k = sc.digamma(x + k) - sc.digamma(k) + np.log(p)
    return Terms(is_count(x), value, (0, by_k, k / p - over(x, 1 - p)))


_TAILS = TextbookTails(
    ends=lambda _, p: (0, np.where(p == 1, 0, np.inf)),
    both=lambda x, k, p: (sc.betainc(k, x + 1, p), sc.betaincc(k, x + 1, p)),
    by_density=lambda x, k, p: (0, np.where(p == 1, 0, np.nan), (x + k) / p),
    sharpness=lambda x, k, _: np.minimum(x, k),
)


def _estimate(data: Observations, fixed: Fixed) -> Estimate:
    if "k" in fixed:
        k, mean = fixed["k"], data.rate
        p = k / (k + mean)
        error = np.where(mean == 0, np.nan, p * np.sqrt(mean / (k + mean) / (data.size * k)))
        return Estimate({"p": p}, {"p": error}, Status.on_boundary_where(mean == 0))

    if "p" in fixed:
        p = fixed["p"]

        def by_k(k: Array, rows: Array) -> tuple[Array, Array]:
            chosen, given = data.rows(rows), ("negative_binomial", k, p[rows])
            return chosen.likelihood(*given).gradients[0], chosen.curvature(*given).own[0]

        k, status = falling_root(by_k, data.rate * p / (1 - p))
        return Estimate({"k": k}, {"k": (-by_k(k, np.arange(len(k)))[1]) ** -0.5}, status)

    # At a maximum, the information carries over to other parameters through their Jacobian.
    # With no exposure, ln mu and alpha are uncorrelated there.
    mu, alpha, status, log_mu_variance, alpha_variance, _ = mean_and_dispersion(data, {})
    k, p = 1 / alpha, 1 / (1 + mu * alpha)
    alpha_error = np.sqrt(alpha_variance)
    spread = np.sqrt(alpha**2 * log_mu_variance + alpha_variance)
    errors = {"k": k**2 * alpha_error, "p": p**2 * mu * spread}
    return Estimate({"k": k, "p": p}, errors, status, {"k": 1, "p": alpha_error / spread})


NEGATIVE_BINOMIAL = Distribution(
    "negative_binomial",
    COUNTS,
    (
        parameter("k", "The number of successes; need not be whole.", POSITIVE, 3),
        parameter("p", "The probability of a success.", PROBABILITY, 0.4),
    ),
    _textbook,
    _estimate,
    _TAILS,
    COUNT_COSTS,
    is_discrete=True,
    fit_passes=32,
    foreign_names={
        **dict.fromkeys(("n", "size", "total_count"), "k is the number of successes"),
        "probs": "p is 1 - probs",
        "prob": "p is prob",
        "mu": "generalized_negative_binomial takes the mean",
    },
)
