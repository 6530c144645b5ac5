"""The negative binomial distribution: the failures before the k-th success."""

import numpy as np

from probserve.distributions.common.distribution import (
    COUNT_COSTS,
    COUNTS,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
)
from probserve.distributions.common.fitting import Estimate, Fixed, Start
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.special import is_count, log_choose, over, sc
from probserve.distributions.generalized_negative_binomial import GENERALIZED_NEGATIVE_BINOMIAL
from probserve.estimation.outcomes import Status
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


def _estimate(data: Sample, fixed: Fixed) -> Estimate | Start:
    if "k" in fixed:
        k, mean = fixed["k"], data.mean
        p = k / (k + mean)
        error = np.where(mean == 0, np.nan, p * np.sqrt(mean / (k + mean) / (data.size * k)))
        return Estimate({"p": p}, {"p": error}, Status.of(on_boundary=mean == 0))
    if "p" in fixed:
        return Start({"k": data.mean * fixed["p"] / (1 - fixed["p"])})

    # Near the Poisson distribution, k and p lie on a ridge, but mu and alpha do not.
    found = GENERALIZED_NEGATIVE_BINOMIAL.estimate(data, {})
    (mu, alpha), (mu_error, alpha_error) = found.parameters.values(), found.standard_errors.values()
    k, p, by_mu = 1 / alpha, 1 / (1 + mu * alpha), alpha * mu_error / mu
    shared = np.asarray(found.correlations())[:, 0, 1] * by_mu
    spread = np.hypot(np.sqrt(by_mu - shared) * np.sqrt(by_mu + shared), alpha_error + shared)
    errors = {"k": k**2 * alpha_error, "p": p**2 * mu * spread}
    correlations = ((alpha_error + shared) / spread)[:, None, None]
    return Estimate({"k": k, "p": p}, errors, found.status, lambda: correlations)


def _estimate_in_part(data: Sample, fixed: Fixed) -> Estimate | Start:
    return NEGATIVE_BINOMIAL.start_if_exact(data, fixed) if fixed else _estimate(data, fixed)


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
    partial_estimator=_estimate_in_part,
    is_discrete=True,
    foreign_names={
        **dict.fromkeys(("n", "size", "total_count"), "k is the number of successes"),
        "probs": "p is 1 - probs",
        "prob": "p is prob",
        "mu": "generalized_negative_binomial takes the mean",
    },
)
