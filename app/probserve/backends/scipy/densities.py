"""Each distribution as its textbook has it, and the rules for edges."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln, xlog1py, xlogy

from probserve.backends.protocol import EXPOSED, Call, Outputs
from probserve.tensors import Array


class Terms(NamedTuple):
    in_support: Any
    log_density: Any
    partials: tuple[Any, ...]  # the sample's, then each parameter's


def _over(coefficient: Array, divisor: Array) -> Array:
    return np.where(coefficient == 0, 0, coefficient / (divisor + 0.0))


def _is_count(x: Array) -> Any:
    return (x >= 0) & (x == np.floor(x))


def uniform(x: Array, low: Array, high: Array) -> Terms:
    width = high - low
    return Terms((low <= x) & (x <= high), -np.log(width), (0, 1 / width, -1 / width))


def normal(x: Array, mu: Array, sigma: Array) -> Terms:
    z = (x - mu) / sigma
    value = -z * z / 2 - np.log(sigma) - np.log(2 * np.pi) / 2
    return Terms(True, value, (-z / sigma, z / sigma, (z * z - 1) / sigma))


def gamma(x: Array, alpha: Array, beta: Array) -> Terms:
    value = alpha * np.log(beta) + xlogy(alpha - 1, x) - beta * x - gammaln(alpha)
    by_alpha = np.log(beta) + np.log(x) - digamma(alpha)
    return Terms(x >= 0, value, (_over(alpha - 1, x) - beta, by_alpha, alpha / beta - x))


def exponential(x: Array, lam: Array) -> Terms:
    return Terms(x >= 0, np.log(lam) - lam * x, (-lam, 1 / lam - x))


def poisson(x: Array, lam: Array) -> Terms:
    return Terms(_is_count(x), xlogy(x, lam) - lam - gammaln(x + 1), (0, _over(x, lam) - 1))


def _log_choose(x: Array, k: Array) -> Array:
    """ln C(x + k - 1, x)"""
    return np.where(x == 0, 0, -betaln(k, x) - np.log(np.abs(x)))


def negative_binomial(x: Array, k: Array, p: Array) -> Terms:
    value = _log_choose(x, k) + k * np.log(p) + xlog1py(x, -p)
    by_k = digamma(x + k) - digamma(k) + np.log(p)
    return Terms(_is_count(x), value, (0, by_k, k / p - _over(x, 1 - p)))


def generalized_negative_binomial(x: Array, mu: Array, alpha: Array) -> Terms:
    k, p, log_p = 1 / alpha, 1 / (1 + mu * alpha), -np.log1p(mu * alpha)
    value = _log_choose(x, k) + k * log_p + xlogy(x, mu * alpha * p)
    by_alpha = k * (x - mu) * p - k * k * (digamma(x + k) - digamma(k) + log_p)
    # Below this, the limit at 0 is nearer to the truth than what survives the cancellation above.
    is_nearly_poisson = alpha * (1 + np.abs(x) + mu) < 1e-5
    return Terms(
        _is_count(x),
        np.where(alpha == 0, poisson(x, mu).log_density, value),
        (0, (_over(x, mu) - 1) * p, np.where(is_nearly_poisson, ((x - mu) ** 2 - x) / 2, by_alpha)),
    )


def dirichlet(x: Array, alpha: Array) -> Terms:
    total = alpha.sum(-1, keepdims=True)
    value = gammaln(total) + (xlogy(alpha - 1, x) - gammaln(alpha)).sum(-1, keepdims=True)
    by_alpha = np.log(x) + digamma(total) - digamma(alpha)
    return Terms(x >= 0, value, (_over(alpha - 1, x), by_alpha))


def _exposed(formula: Callable[..., Terms]) -> Callable[..., Terms]:
    """Takes one more input, which multiplies the first parameter."""

    def exposed(x: Array, mean: Array, *rest: Array) -> Terms:
        *others, exposure = rest
        terms = formula(x, mean * exposure, *others)
        by_sample, by_mean, *by_others = terms.partials
        return terms._replace(partials=(by_sample, by_mean * exposure, *by_others))

    return exposed


FORMULAS: dict[str, Callable[..., Terms]] = {
    formula.__name__: formula
    for formula in (
        uniform,
        normal,
        gamma,
        exponential,
        poisson,
        negative_binomial,
        generalized_negative_binomial,
        dirichlet,
    )
}
FORMULAS |= {
    EXPOSED + formula.__name__: _exposed(formula)
    for formula in (poisson, generalized_negative_binomial)
}


def evaluate(call: Call) -> Outputs:
    """For inputs of equal shape. Nothing is summed or rounded yet."""
    inputs = [array.astype(np.float64) for array in call.inputs]
    terms = FORMULAS[call.kernel](*inputs)
    lacks_sample: Any = np.isnan(inputs[0])
    is_unknown = np.isnan(inputs).any(axis=0)
    in_support = terms.in_support & np.isfinite(inputs[0])
    if call.has_components:
        lacks_sample = lacks_sample.any(-1, keepdims=True)
        is_unknown = is_unknown.any(-1, keepdims=True)
        sums_to_one = np.abs(inputs[0].sum(-1, keepdims=True) - 1) <= call.simplex_tolerance
        in_support = in_support.all(-1, keepdims=True) & sums_to_one
    is_outside = ~in_support & ~is_unknown & call.check_support

    log_density = np.select([is_unknown, is_outside], [np.nan, -np.inf], terms.log_density)
    value = log_density if call.is_log else np.exp(log_density)
    if call.weight is None:
        return Outputs(value, [], int(is_outside.sum()))

    weight, missing = call.weight, 0
    factor = weight * (np.ones_like(value) if call.is_log else value)
    if call.summed_to is not None:
        weight, missing = np.where(lacks_sample, 0, weight), int(lacks_sample.sum())
        value, is_outside = np.where(weight == 0, 0, weight * value), is_outside & (weight != 0)
    rules = [(weight == 0) | (log_density == -np.inf), np.isnan(log_density) | np.isnan(weight)]
    gradients: list[Array | None] = [
        np.select([*rules, np.equal(partial, 0)], [0.0, np.nan, 0.0], factor * partial)
        for partial in terms.partials
    ]
    return Outputs(value, gradients, int(is_outside.sum()), missing)
