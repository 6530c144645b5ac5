"""One entry a distribution: its definition in mpmath, and how to draw test points."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, repeat

import mpmath as mp
import numpy as np

from probserve.distributions import DISTRIBUTIONS


@dataclass(frozen=True)
class Ranges:
    """Draws numbers whose decimal exponents are uniform."""

    rng: np.random.Generator
    scales: float
    counts: float

    def between(self, low, high, size=None):
        return 10.0 ** self.rng.uniform(low, high, size)

    def scale(self):
        return self.between(-self.scales, self.scales)

    def shape(self, size=None):
        return self.between(-min(self.scales, self.counts), self.counts, size)

    def near(self, mean, deviation):
        """In the bulk, in a tail, or far off."""
        if self.rng.random() < 0.25:
            return mean * self.between(-3, 1.5)
        return abs(mean + deviation * self.rng.normal() * self.rng.choice([0.01, 1, 6]))

    def count_near(self, mean, variance):
        if self.rng.random() < 0.3:
            return self.rng.integers(0, 5)
        return np.round(min(self.near(mean, np.sqrt(variance)), 10.0**self.counts))


@dataclass(frozen=True)
class Entry:
    log_density: Callable
    draw: Callable  # from Ranges: the sample, then each parameter
    outside: tuple  # finite samples outside the support of the catalog's example
    is_discrete: bool = False
    # Finite values outside a parameter's domain, unless they are -1 and 0.
    refused: dict = field(default_factory=dict)


def _negative_binomial(x, k, p):
    ways = mp.loggamma(x + k) - mp.loggamma(k) - mp.loggamma(x + 1)
    return mp.re(ways) + k * mp.log(p) + (x * mp.log1p(-p) if x else 0)


def _dirichlet(x, alpha):
    terms = ((a - 1) * mp.log(v) - mp.loggamma(a) for v, a in zip(x, alpha, strict=True))
    return mp.loggamma(mp.fsum(alpha)) + mp.fsum(terms)


def _binomial(x, p, trials=1):
    ways = mp.loggamma(trials + 1) - mp.loggamma(x + 1) - mp.loggamma(trials - x + 1)
    return mp.re(ways) + (x and x * mp.log(p)) + (trials - x and (trials - x) * mp.log1p(-p))


def _lognormal(x, mu, sigma):
    return -(((mp.log(x) - mu) / sigma) ** 2) / 2 - mp.log(x * sigma * mp.sqrt(2 * mp.pi))


def _weibull(x, shape, scale):
    t = shape * mp.log(x / scale)
    return mp.log(shape / x) + t - bounded_exp(t)


def _beta(x, a, b):
    scale = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) + scale


def _student_t(x, df, mu, sigma):
    peak = mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) - mp.log(sigma * mp.sqrt(df * mp.pi))
    return peak - (df + 1) / 2 * mp.log1p(((x - mu) / sigma) ** 2 / df)


def bounded_exp(t):
    """Far past any overflow it grows slowly, so that mpmath stays quick."""
    return mp.exp(t) if t < 1e4 else mp.exp(1e4) * (t - 9999)


def reduced(x, mu, sigma, xi):
    return mp.log1p(xi * (x - mu) / sigma) / xi if xi else (x - mu) / sigma


def _pareto(x, low, sigma, xi):
    return -mp.log(sigma) - (1 + xi) * reduced(x, low, sigma, xi)


def _extreme_value(*point):
    return _pareto(*point) - bounded_exp(-reduced(*point))


def _draw_uniform(r):
    width = r.scale()
    low = width * r.rng.normal()
    return low + width * r.rng.uniform(0.05, 0.95), low, low + width


def _draw_normal(r):
    sigma = r.scale()
    mu = sigma * r.rng.normal() * r.between(-2, 2)
    return mu + sigma * r.rng.normal() * r.between(-2, 1.7), mu, sigma


def _draw_gamma(r):
    alpha, beta = r.shape(), r.scale()
    return r.near(alpha, np.sqrt(alpha)) / beta, alpha, beta


def _draw_exponential(r):
    lam = r.scale()
    return r.between(-3, 2) / lam, lam


def _draw_poisson(r):
    lam = r.shape()
    return r.count_near(lam, lam), lam


def _draw_negative_binomial(r):
    k, mean = r.shape(), r.shape()
    p = min(k / (k + mean), 1 - 10.0**-r.counts - 2.0**-52 - (r.counts <= 8) * 2.0**-23)
    return r.count_near(k * (1 - p) / p, k * (1 - p) / p**2), k, p


def _draw_generalized(r):
    mu, alpha = r.shape(), 1 / r.shape()
    return r.count_near(mu, mu + alpha * mu**2), mu, alpha


def _draw_dirichlet(r):
    alpha = r.shape(3) if r.rng.random() < 0.5 else r.shape() * r.between(-1, 0, 3)
    x = r.rng.gamma(alpha + 0.3)
    return x / x.sum(), alpha


def _draw_lognormal(r):
    mu, sigma = np.log(r.scale()), r.between(-min(r.scales, r.counts / 2, 4), 0.3)
    return np.exp(mu + sigma * r.rng.normal() * r.between(-2, 0.7)), mu, sigma


def _draw_weibull(r):
    shape, scale = r.between(-0.5, r.counts / 2), r.scale()
    return scale * r.between(-4, 1.5) ** (1 / shape), shape, scale


def _draw_beta(r):
    a, b = (r.shape(2) if r.rng.random() < 0.5 else r.shape() * r.between(-1, 0, 2)).tolist()
    odds = r.near(a + 0.3, np.sqrt(a + 0.3)) / (b + 0.3)
    return min(odds / (1 + odds), 1 - 10.0 ** -np.clip(r.counts - 2, 2, 15) / 4), a, b


def _draw_student_t(r):
    _, mu, sigma = _draw_normal(r)
    z = r.rng.normal() * r.between(-2, 1.5 if r.rng.random() < 0.7 else min(r.scales, 9))
    return mu + sigma * z, r.between(-min(r.scales, 3), r.counts), mu, sigma


def _draw_extreme(r, variate):
    """Away from an end of the support, across which the sample could be rounded."""
    sigma, xi = r.scale(), r.rng.choice([-1.5, 1.5]) * r.between(-r.counts * r.rng.random() ** 2, 0)
    mu, y = sigma * r.rng.normal(), max(variate * xi, -4) / xi
    return mu + sigma * np.expm1(min(xi * y, 2 * r.scales)) / xi, mu, sigma, xi


_NOT_COUNTS = (-1, -0.5, 0.5, 2.25)

ENTRIES = {
    "uniform": Entry(
        lambda x, low, high: -mp.log(high - low),
        _draw_uniform,
        (-0.01, 4.01),
        refused={"low": (), "high": ()},
    ),
    "normal": Entry(
        lambda x, mu, sigma: -(((x - mu) / sigma) ** 2) / 2 - mp.log(sigma * mp.sqrt(2 * mp.pi)),
        _draw_normal,
        (),
        refused={"mu": ()},
    ),
    "gamma": Entry(
        lambda x, a, b: a * mp.log(b * x) - mp.log(x) - b * x - mp.loggamma(a),
        _draw_gamma,
        (-1, -1e-4),
    ),
    "exponential": Entry(lambda x, lam: mp.log(lam) - lam * x, _draw_exponential, (-1, -1e-4)),
    "poisson": Entry(
        lambda x, lam: x * mp.log(lam) - lam - mp.re(mp.loggamma(x + 1)),
        _draw_poisson,
        _NOT_COUNTS,
        is_discrete=True,
        refused={"lam": (-1,)},
    ),
    "negative_binomial": Entry(
        _negative_binomial,
        _draw_negative_binomial,
        _NOT_COUNTS,
        is_discrete=True,
        refused={"p": (-1, 0, 1.5)},
    ),
    "generalized_negative_binomial": Entry(
        lambda x, mu, alpha: _negative_binomial(x, 1 / alpha, 1 / (1 + mu * alpha)),
        _draw_generalized,
        _NOT_COUNTS,
        is_discrete=True,
        refused={"mu": (-1,), "alpha": (-1,)},
    ),
    "dirichlet": Entry(
        _dirichlet, _draw_dirichlet, ((0.2, 0.3, 0.52), (0.2, 0.3, 0.48), (-0.1, 0.6, 0.5))
    ),
    "lognormal": Entry(_lognormal, _draw_lognormal, (-1, -1e-4, 0), refused={"mu": ()}),
    "weibull": Entry(_weibull, _draw_weibull, (-1, -1e-4)),
    "beta": Entry(_beta, _draw_beta, (-1, -1e-4, 1.01)),
    "binomial": Entry(  # of one trial: kernels/test_binomial.py has more
        _binomial,
        lambda r: (r.rng.integers(2), 1 / (1 + r.between(-5, r.scales))),
        (-1, -0.5, 0.5),
        is_discrete=True,
        refused={"p": (-1, 1.5)},
    ),
    "student_t": Entry(_student_t, _draw_student_t, (), refused={"mu": ()}),
    "generalized_pareto": Entry(
        _pareto,
        lambda r: _draw_extreme(r, r.between(-3, 1.7)),
        (-1, -1e-2),
        refused={"low": (), "xi": ()},
    ),
    "generalized_extreme_value": Entry(
        _extreme_value,
        lambda r: _draw_extreme(r, -np.log(r.between(-9, 1.5)) * r.between(-1, 0)),
        (-7, -100),
        refused={"mu": (), "xi": ()},
    ),
}


def input_names(name):
    return ["sample", *(parameter.name for parameter in DISTRIBUTIONS[name].parameters)]


def trials_for(name, count):
    """What lets a binomial's sample be above 1."""
    return {"trials": count} if name == "binomial" else {}


def example(name):
    """One everyday point, by input name."""
    entry = DISTRIBUTIONS[name]
    return {
        each.name: np.array(each.example if entry.has_components else each.example[-1], float)
        for each in (entry.sample, *entry.parameters)
    }


def everyday(name, shapes, rng, components=3):
    """Valid inputs of the given shapes (components aside), whichever way they are paired.

    The last shape serves any further inputs, and those that no input needs are left over.
    """
    inputs = {}
    for (key, centre), shape in zip(
        example(name).items(), chain(shapes, repeat(shapes[-1])), strict=False
    ):
        if DISTRIBUTIONS[name].has_components:
            values = rng.uniform(0.3, 3, (*shape, components))
            inputs[key] = values / values.sum(-1, keepdims=True) if key == "sample" else values
        else:
            values = np.asarray(centre * rng.uniform(0.85, 1.1, shape))
            is_count = key == "sample" and ENTRIES[name].is_discrete
            counts = 2 if name == "binomial" else 9
            inputs[key] = np.asarray(rng.integers(0, counts, shape), float) if is_count else values
    return inputs
