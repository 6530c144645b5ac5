"""Exact tails in mpmath, and points to try them at."""

import functools
import itertools

import mpmath as mp
import numpy as np

from probserve.distributions import DISTRIBUTIONS
from tests.support.distributions import ENTRIES, Ranges

NAMES = [name for name, each in DISTRIBUTIONS.items() if each.tails]
COUNTS = [name for name in NAMES if DISTRIBUTIONS[name].is_discrete]
_VAST = mp.mpf(10) ** 70  # a beta with this shape is a gamma, to far more digits than are needed


def beta_tails(a, b, odds):
    """I_x(a, b) and its complement, by the fraction in DLMF 8.17.22."""
    if odds > (a + 1) / (b + 1):
        return beta_tails(b, a, 1 / odds)[::-1]
    x, tolerance = odds / (1 + odds), mp.mpf(10) ** -45
    above, below = (mp.mpf(0), mp.mpf(1)), (mp.mpf(1), mp.mpf(1))
    for m in itertools.count():
        before = above[1] / below[1]
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        for d in (odd, even):
            above, below = ((pair[1], pair[1] + d * pair[0]) for pair in (above, below))
        if abs(above[1] / below[1] / before - 1) < tolerance:
            break
    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    own = mp.exp(a * mp.log(odds) - (a + b) * mp.log1p(odds) - log_beta) * above[1] / below[1] / a
    return own, 1 - own


def _by_mean(x, mu, alpha):
    alpha = alpha + 1 / _VAST
    return beta_tails(1 / alpha, x + 1, 1 / (mu * alpha))


_TAILS = {
    "uniform": lambda x, low, high: ((x - low) / (high - low), (high - x) / (high - low)),
    "normal": lambda x, mu, sigma: (mp.ncdf(x, mu, sigma), mp.ncdf(-x, -mu, sigma)),
    "gamma": lambda x, alpha, beta: beta_tails(alpha, _VAST, beta * x / _VAST),
    "exponential": lambda x, lam: (-mp.expm1(-lam * x), mp.exp(-lam * x)),
    "poisson": lambda x, lam: _by_mean(x, lam, 0),
    "negative_binomial": lambda x, k, p: beta_tails(k, x + 1, p / (1 - p)),
    "generalized_negative_binomial": _by_mean,
}


def _logs(name, point):
    cdf, sf = _TAILS[name](*point)
    return (mp.log(cdf), mp.log1p(-cdf)) if cdf < sf else (mp.log1p(-sf), mp.log(sf))


@functools.cache
def exact_logs(name, point):
    """For the cdf and then the sf: its logarithm, and then that logarithm's partials."""
    with mp.workdps(200 if name != "uniform" else 400):
        point = list(map(mp.mpf, point))
        rows = [_logs(name, point)]
        for i, value in enumerate(point):
            is_dispersion = (name, i) == ("generalized_negative_binomial", 2)
            size = value + (1 + point[0] + point[1]) ** -2 if is_dispersion else abs(value)
            step = (size or min(abs(each) for each in point if each)) * mp.mpf(10) ** -22
            is_flat = i == 0 and name in COUNTS
            moved = rows[0] if is_flat else _logs(name, [*point[:i], value + step, *point[i + 1 :]])
            rows.append([(new - old) / step for new, old in zip(moved, rows[0], strict=True)])
        return list(zip(*rows, strict=True))


def truth(name, columns, is_upper):
    """The log tail, the tail, the logarithm's partials, and what rounding the inputs costs it."""
    rows = [exact_logs(name, tuple(point))[is_upper] for point in columns.T.tolist()]
    logs, *partials = np.array(rows, float).T
    plain = np.array([mp.exp(row[0]) for row in rows], float)
    return logs, plain, np.array(partials), np.abs(columns * partials).sum(0)


def _around(*switches):
    return [each * factor for each in switches for factor in (1 - 1e-9, 1 + 1e-9)]


# Both sides of each place where a kernel changes its method, and some far corners.
_SWITCHES = {
    "uniform": [(x, 0, 1) for x in (*_around(0.5), 1e-300, 1 - 2**-53)],
    "normal": [(z, 0, 1) for z in (-1e-9, 1e-9, 9.1, 9.3, -38, 1400)],
    "exponential": [(x, 1) for x in (*_around(np.log(2)), 1e-300, 700, 1e6)] + [(1e-300, 1e-30)],
    "gamma": [
        *(
            (y, a, 1)
            for a in (1e-6, 0.3, *_around(2, 100))
            for y in (*_around(2, a, a + 2), 1e-18, 45)
        ),
        (1e12 + 1e6, 1e12, 1),
        (1e-300, 0.5, 1e-30),
    ],
    "poisson": [
        *((x, lam) for x in (0, 19, 98, 99) for lam in (1e-6, *_around(x + 1), 800)),
        (1e12 - 2e6, 1e12),
    ],
    "negative_binomial": [
        *((x, k, p) for k in (1e-6, *_around(1, 2)) for x in (0, 3) for p in _around(0.5)),
        *((x, k, 0.4) for k in _around(100) for x in (98, 99, 149, 150)),
        *((1e12 - 1, 1e-6, p) for p in _around(2e-12)),
    ],
    "generalized_negative_binomial": [
        *((x, 110, a) for a in (0, 1e-30, *_around(1 / 100, 1 / 2, 1)) for x in (0, 98, 99, 130)),
        *((x, 1e-6, alpha) for alpha in (0, 1e6) for x in (0, 1)),
    ],
}


@functools.cache
def points(name, count=30):
    """Columns of inputs: at the switches, and drawn from everyday and from promised ranges."""
    ranges = [Ranges(np.random.default_rng(0), *each) for each in ((1, 2), (6, 12))]
    drawn = [ENTRIES[name].draw(each) for each in ranges for _ in range(count)]
    # The fraction is slow at the very centre of a vast shape, and the promise ends at -1e6.
    chosen = [each for each in drawn if not _is_vast_and_central(name, each)] + _SWITCHES[name]
    exact = [tuple(map(float, each)) for each in chosen]
    return np.array([p for p in exact if min(t[0] for t in exact_logs(name, p)) >= -1e6]).T


def _is_vast_and_central(name, point):
    mean, variance = {
        "gamma": lambda _, a, b: (a / b, a / b**2),
        "poisson": lambda _, lam: (lam, lam),
        "negative_binomial": lambda _, k, p: (k * (1 - p) / p, k * (1 - p) / p**2),
        "generalized_negative_binomial": lambda _, mu, alpha: (mu, mu + alpha * mu**2),
    }.get(name, lambda *_: (0, 1))(*point)
    return mean**2 > 1e6 * variance and (point[0] - mean) ** 2 < variance
