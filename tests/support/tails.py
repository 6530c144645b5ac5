"""Exact tails in mpmath, and points to try them at."""

import functools
import itertools

import mpmath as mp
import numpy as np

from probserve.distributions import DISTRIBUTIONS
from tests.support.distributions import ENTRIES, Ranges, reduced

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


def _by_hazard(hazard):
    return -mp.expm1(-hazard), mp.exp(-hazard)


def _student_t(x, df, mu, sigma):
    small = beta_tails(df / 2, mp.mpf(0.5), df / ((x - mu) / sigma) ** 2)[0] / 2
    return (small, 1 - small) if x < mu else (1 - small, small)


TAILS = {
    "uniform": lambda x, low, high: ((x - low) / (high - low), (high - x) / (high - low)),
    "normal": lambda x, mu, sigma: (mp.ncdf(x, mu, sigma), mp.ncdf(-x, -mu, sigma)),
    "gamma": lambda x, alpha, beta: beta_tails(alpha, _VAST, beta * x / _VAST),
    "exponential": lambda x, lam: (-mp.expm1(-lam * x), mp.exp(-lam * x)),
    "poisson": lambda x, lam: _by_mean(x, lam, 0),
    "negative_binomial": lambda x, k, p: beta_tails(k, x + 1, p / (1 - p)),
    "generalized_negative_binomial": _by_mean,
    "lognormal": lambda x, mu, sigma: TAILS["normal"](mp.log(x), mu, sigma),
    "weibull": lambda x, shape, scale: _by_hazard((x / scale) ** shape),
    "beta": lambda x, alpha, beta: beta_tails(alpha, beta, x / (1 - x)),
    "binomial": lambda x, p, trials=1: beta_tails(trials - x, x + 1, (1 - p) / p),
    "student_t": _student_t,
    "generalized_pareto": lambda *point: _by_hazard(reduced(*point)),
    "generalized_extreme_value": lambda *point: _by_hazard(mp.exp(-reduced(*point)))[::-1],
}


def _logs(name, point):
    cdf, sf = TAILS[name](*point)
    return (mp.log(cdf), mp.log1p(-cdf)) if cdf < sf else (mp.log1p(-sf), mp.log(sf))


@functools.cache
def exact_logs(name, point):
    """For the cdf and then the sf: its logarithm, and then that logarithm's partials."""
    with mp.workdps(400 if name == "uniform" or not 1e-99 < abs(point[0] or 1) < 1e99 else 200):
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


_NEAR_ZERO = (0, 1e-14, -1e-9)
_BETA_SHAPES = ((1e-6, 0.3), (0.5, 3), (1.9, 2.1), (40, 1e-3), (99, 101), (101, 300))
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
    "lognormal": [(1e300, 0, 1), (1e-300, 0, 0.5), (1 + 1e-9, 0, 1e-8), (1e-306, -700, 3)],
    "weibull": [(x, 1, 1) for x in (*_around(np.log(2), 2**-60), 1e-300, 1e6)] + [(1e-200, 5, 1)],
    "beta": [
        *((x, a, b) for a, b in _BETA_SHAPES for x in (1e-30, 0.02, *_around(0.5), 1 - 2**-40)),
        (1e-300, 1e-3, 1e-3),
        (0.5001, 1e8, 1e8),
        (1e-8, 0.5, 1e8),
    ],
    "binomial": [(0, p) for p in (1e-300, *_around(0.5), 1 - 2**-53)],
    "student_t": [
        *((z, df, 0, 1) for df in (1e-3, 0.7, 2, 30, 1e12) for z in (1e-20, 0.6, -1.7, 1.8, -40)),
        *((z, 4, 0, 1) for z in _around(2**0.5)),
        (1e200, 1, 0, 1),
        (-1e100, 30, 0, 1),
    ],
    "generalized_pareto": [
        *((x, 0, 1, xi) for xi in _NEAR_ZERO for x in (1e-160, *_around(np.log(2)), 30)),
        *((x, 0, 1, -1.5) for x in (*_around(1 / 3), 0.6666)),
        (1e200, 0, 1, 0.1),
    ],
    "generalized_extreme_value": [
        *((x, 0, 1, xi) for xi in _NEAR_ZERO for x in (-12, *_around(0.3665129206), 42, 5e3)),
        *((x, 0, 1, xi) for xi in (-1.5, 1.5) for x in (*_around(-1 / 3, 1 / 3), -0.66, 0.66)),
    ],
}


@functools.cache
def points(name, count=30):
    """Columns of inputs: at the switches, and drawn from everyday and from promised ranges."""
    ranges = [Ranges(np.random.default_rng(0), *each) for each in ((1, 2), (6, 12))]
    drawn = [ENTRIES[name].draw(each) for each in ranges for _ in range(count)]
    if name == "binomial":  # at 1, the tails of one trial are flat
        drawn = [(0, p) for _, p in drawn]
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
        "beta": lambda _, a, b: (a / (a + b), a * b / (a + b) ** 2 / (a + b + 1)),
    }.get(name, lambda *_: (0, 1))(*point)
    return mean**2 > 1e6 * variance and (point[0] - mean) ** 2 < variance
