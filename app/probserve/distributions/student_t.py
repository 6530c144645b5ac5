"""Student's t distribution, with a location and a scale."""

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
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.local_maxima import (
    CLIMB_TOLERANCE,
    LEAST_SCALE,
    Landscape,
    quartiles_and_spread,
)
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.special import expm1_over, log1p_over, sc
from probserve.distributions.normal import NORMAL
from probserve.estimation.outcomes import Status
from probserve.fields import FINITE, POSITIVE, Domain
from probserve.tensors import Array

# Each has a df, a quartile for mu, and sigma over the spread. A tiny df looks for a cluster.
_STARTS = (
    (5, 1, 0.65),
    (0.35, 1, 0.03),
    (0.35, 0, 0.03),
    (0.35, 2, 0.03),
    (1.2, 1, 0.5),
    (20, 1, 0.7),
)
_AS_GOOD_AS_NORMAL = 1e9
_LEAST_DF = 1e-3


def _peak(df: Array) -> tuple[Any, Any]:
    """The standard log density at 0, and its derivative in 1/df. For a large df, by its series."""
    t = 1 / df
    series = t * (t * t * (1 / 24 - t * t / 20) - 1 / 4) - np.log(2 * np.pi) / 2
    value = np.where(df > 100, series, -sc.betaln(df / 2, 0.5) - np.log(df) / 2)
    slope = df * df / 2 * (sc.digamma(df / 2) - sc.digamma((df + 1) / 2) + t)
    slope_series = t * t * (1 / 8 - t * t * (1 / 4 - t * t * 17 / 16)) - 1 / 4
    return value, np.where(df > 100, slope_series, slope)


def _textbook(x: Array, df: Array, mu: Array, sigma: Array) -> Terms:
    z, t, (peak, peak_by_t) = (x - mu) / sigma, 1 / df, _peak(df)
    growth = 1 + t * z * z
    y, y_by_t = log1p_over(z * z, t, growth)
    past_overflow = np.where(t > 0, df * (2 * np.log(np.abs(z)) + np.log(t)), np.inf)
    y = np.where(z * z < np.inf, y, past_overflow)
    by_df, by_mu = t * t * ((y_by_t + z * z / growth) / 2 - peak_by_t), (1 + t) * z / growth / sigma
    partials = -by_mu, by_df, by_mu, (z * z - 1) / growth / sigma
    return Terms(True, peak - np.log(sigma) - (1 + t) / 2 * y, partials)


def _far_log_tail(size: Array, df: Array) -> Any:
    """Of the standard distribution, to a share 1/size^2 of the tail."""
    log_density = _textbook(size, df, np.zeros(()), np.ones(())).log_density
    return log_density + np.log(size / df + 1 / size)


def _both(x: Array, df: Array, mu: Array, sigma: Array) -> tuple[Array, Array]:
    size = np.abs(x - mu) / sigma
    small = np.where(size < 1e100, sc.stdtr(df, -size), np.exp(_far_log_tail(size, df)))
    return np.where(x < mu, small, 1 - small), np.where(x < mu, 1 - small, small)


def _inverse(
    tail: Array, log_tail: Array, is_upper: Array, df: Array, mu: Array, sigma: Array
) -> Any:
    far = np.sqrt(-2 * log_tail)
    for _ in range(4):  # solves `_far_log_tail` for its fastest term
        y = 2 * (_peak(df)[0] - log_tail) + np.log(1 / df + far**-2)
        far = np.where(y < 99 * df, np.sqrt(expm1_over(y, 1 / df)), df**0.5 * np.exp(y / df / 2))
    size = np.where((far > 1e8 * df**0.5) | (tail < 1e-290), far, -sc.stdtrit(df, tail))
    return mu + np.where(is_upper, sigma, -sigma) * size


_TAILS = TextbookTails(
    ends=lambda *_: (-np.inf, np.inf),
    both=_both,
    by_density=lambda x, _, mu, sigma: (1, np.nan, -1, (mu - x) / sigma),
    inverse=_inverse,
    log_of=lambda x, _, df, mu, sigma: _far_log_tail(np.abs(x - mu) / sigma, df),
)


def _estimate(data: Sample, fixed: Fixed) -> Estimate:
    quartiles, spread = quartiles_and_spread(data)
    spread = fixed.get("sigma", np.hypot(spread, quartiles[1] - fixed.get("mu", quartiles[1])))
    starts = [{"df": np.array(df), "mu": quartiles[i], "sigma": spread * s} for df, i, s in _STARTS]
    normal, df = NORMAL.estimate(data, fixed), fixed.get("df", np.inf)
    at_infinity = {**normal.parameters, "df": np.where(df == np.inf, df, np.nan)}
    most, least = (np.inf, 0) if "df" in fixed else (_AS_GOOD_AS_NORMAL, _LEAST_DF)

    def correlations() -> Array:
        padded = np.zeros((len(spread), 3, 3))
        padded[:, 1:, 1:] = normal.correlations()
        return padded

    def gives_up(at: Array, rows: Array) -> Array:
        df, _, sigma = at.T
        return np.asarray((df >= most) | (df < least) | (sigma < LEAST_SCALE * spread[rows]))

    found = Landscape(
        STUDENT_T.formulas[0],
        "mu",
        normal._replace(parameters=at_infinity, correlations=correlations),
        lambda at: at[:, 0] >= most,
        gives_up,
        lambda likelihood, gives_up: likelihood.maximum(CLIMB_TOLERANCE, gives_up),
    ).highest(data, fixed, starts, usual=2)
    if "df" in fixed:  # it is no boundary if it was given
        found.status[found.status == Status.ON_BOUNDARY] = Status.CONVERGED
    return found


STUDENT_T = Distribution(
    "student_t",
    sample("every finite x", -1, 0, 0.5, 1, 9, 2),
    (
        parameter(
            "df",
            "The degrees of freedom. Infinity gives the normal distribution.",
            Domain("greater than 0", low=0, includes_high=True),
            4,
        ),
        parameter("mu", "The centre.", FINITE, 0),
        parameter("sigma", "The scale, which is less than the standard deviation.", POSITIVE, 1.5),
    ),
    _textbook,
    _estimate,
    _TAILS,
    Costs(tail=16, quantile=48, draw=4),
    partial_estimator=_estimate,
    fit_passes=128,
    foreign_names={
        **dict.fromkeys(("loc", "location", "mean"), "mu is the centre"),
        **dict.fromkeys(("scale", "sd"), "sigma is the scale"),
        **dict.fromkeys(("nu", "dof", "n"), "df is the degrees of freedom"),
    },
)
