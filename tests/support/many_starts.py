"""An independent maximiser for many small samples: Nelder and Mead's, from random starts."""

import numpy as np
from scipy import special

_STEPS = 500


def _student_t(z, log_df):
    df = np.exp(log_df)
    peak = -special.betaln(df / 2, 0.5) - log_df / 2
    return peak - (df + 1) / 2 * np.log1p(z * z / df)


def _pareto(z, xi):
    return np.where(xi < -1, -np.inf, -(1 + 1 / xi) * np.log1p(xi * z))


def _extreme_value(z, xi):
    return _pareto(z, xi) - np.exp(-np.log1p(xi * z) / xi)


# The standard log density, the range of the starts' shapes, and that of a maximum that counts.
_SHAPES = {
    "student_t": (_student_t, (-1.5, 4), (-4, 12)),
    "generalized_pareto": (_pareto, (-0.9, 3), (-0.999, 20)),
    "generalized_extreme_value": (_extreme_value, (-0.9, 3), (-0.999, 4)),
}


@np.errstate(all="ignore")
def highest_local_maxima(name, sample, starts=8):
    """For each row, or -inf if every start ran off. The Pareto's `low` is 0."""
    density, (least, most), (lowest, highest) = _SHAPES[name]
    rng, x = np.random.default_rng(0), sample.repeat(starts, 0)
    spread = np.diff(np.quantile(x, [0.2, 0.8], 1), axis=0)[0]
    has_location = name != "generalized_pareto"
    chosen = x[np.arange(len(x)), rng.integers(x.shape[1], size=len(x))]
    x = (x - has_location * chosen[:, None]) / spread[:, None]

    def loglik(point, rows):
        shape, log_sigma, mu = point[:, :1], point[:, 1:2], point[:, 2:].sum(1, keepdims=True)
        total = (density((x[rows] - mu) / np.exp(log_sigma), shape) - log_sigma).sum(1)
        return np.where(np.isfinite(total), total, -np.inf)

    shape, log_sigma = rng.uniform(least, most, len(x)), rng.uniform(-3, 1, len(x))
    if name != "student_t":  # room for every observation
        log_sigma = np.fmax(log_sigma, np.log(1.5 * (-shape[:, None] * x).max(1)))
    point = np.column_stack([shape, log_sigma, 0 * shape][: 2 + has_location])
    for size in (0.2, 0.01):  # a second simplex moves on if the first collapsed on a slope
        before, (point, value, is_still) = point, climbed(loglik, point, size)
    is_peak = is_still & (np.abs(point - before).max(1) < 1e-3) & (point[:, 1] > -12)
    is_peak &= (lowest < point[:, 0]) & (point[:, 0] < highest)
    if name != "student_t":  # else the simplex is stuck in the narrow ridge that has no top
        z = (x.min(1) - point[:, 2:].sum(1)) / np.exp(point[:, 1])
        is_peak &= 1 + point[:, 0] * z > 1e-5
    value = np.where(is_peak, value - x.shape[1] * np.log(spread), -np.inf)
    return value.reshape(-1, starts).max(1)


def climbed(function, start, size):
    count, axes = start.shape
    simplex = start[:, None] + size * np.eye(axes + 1, axes, -1)
    rows = np.arange(count)
    values = np.column_stack([function(simplex[:, i], rows) for i in range(axes + 1)])
    for _ in range(_STEPS):
        order = np.argsort(-values[rows], 1)
        values[rows], simplex[rows] = values[rows[:, None], order], simplex[rows[:, None], order]
        rows = rows[np.ptp(simplex[rows], axis=1).max(1) > 1e-6]
        if not len(rows):
            break
        centre, (best, second, worst) = simplex[rows, :-1].mean(1), values[rows][:, [0, -2, -1]].T
        way = centre - simplex[rows, -1]
        reflected = function(centre + way, rows)
        reach = np.select(
            [reflected > best, reflected > second, reflected > worst], [2, 1, 0.5], -0.5
        )
        other = function(centre + reach[:, None] * way, rows)
        reach, new = np.where(other > reflected, reach, 1), np.maximum(other, reflected)
        simplex[rows, -1] = np.where(
            (new > worst)[:, None], centre + reach[:, None] * way, simplex[rows, -1]
        )
        values[rows, -1], stuck = np.maximum(new, worst), rows[~(new > worst)]
        simplex[stuck] = (simplex[stuck] + simplex[stuck, :1]) / 2
        values[stuck] = np.column_stack(
            [function(simplex[stuck, i], stuck) for i in range(axes + 1)]
        )
    return simplex[:, 0], values[:, 0], ~np.isin(np.arange(count), rows)
