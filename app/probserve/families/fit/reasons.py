"""Why a fit has no estimate, or ended on the boundary."""

from enum import IntEnum

import numpy as np

from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.observations import Fixed, Observations, Status
from probserve.fields import FINITE, Input
from probserve.tensors import Array


class Reason(IntEnum):
    NONE = 0
    NO_OBSERVATIONS = 1
    CONSTANT = 2
    OUTSIDE_SUPPORT = 3
    ZERO = 4
    NOT_OVERDISPERSED = 5
    ALL_ZERO = 6
    BEYOND_FLOAT64 = 7
    RANK_DEFICIENT = 8
    INFINITE_COEFFICIENT = 9


WORDS = {
    Reason.NONE: "nothing to report",
    Reason.NO_OBSERVATIONS: "no observations, or a missing weight, exposure or fixed parameter",
    Reason.CONSTANT: "the data are constant",
    Reason.OUTSIDE_SUPPORT: "an observation is outside the support",
    Reason.ZERO: "an observation has a zero, whose logarithm the fit needs",
    Reason.NOT_OVERDISPERSED: "the counts are not overdispersed",
    Reason.ALL_ZERO: "all counts are zero",
    Reason.BEYOND_FLOAT64: "the estimate is beyond float64",
    Reason.RANK_DEFICIENT: "the design's columns are not independent, so some coefficients are NaN",
    Reason.INFINITE_COEFFICIENT: "a coefficient is infinite",
}


def reasons(
    distribution: Distribution,
    data: Observations,
    fixed: Fixed,
    status: Array,
    exists: Array,
    simplex_tolerance: float,
) -> Array:
    """`status` is the estimator's, which does not know whether its estimate `exists`."""
    found = np.full(len(status), Reason.NONE)
    rows = np.flatnonzero(~exists | (status == Status.ON_BOUNDARY))
    data, fixed = data.rows(rows), {name: values[rows] for name, values in fixed.items()}
    x, fails, is_discrete = data.sample, ~exists[rows], distribution.is_discrete

    is_unknown = ~(data.size > 0)
    for table in (*fixed.values(), *([] if data.exposure is None else [data.exposure])):
        is_unknown |= _in_any(np.isnan(table))
    in_order = {
        Reason.NO_OBSERVATIONS: is_unknown,
        Reason.OUTSIDE_SUPPORT: _in_any(
            ~data.each(lambda some: _is_possible(distribution, some, fixed, simplex_tolerance))
        ),
        Reason.ZERO: _in_any(x == 0) & distribution.fits_logarithms,
        Reason.ALL_ZERO: ~_in_any(x != 0) & is_discrete,
        Reason.NOT_OVERDISPERSED: (status[rows] == Status.ON_BOUNDARY) & is_discrete,
        Reason.CONSTANT: ~_in_any(x != x[:, :1]) & fails & (not is_discrete),
        Reason.BEYOND_FLOAT64: fails,
    }
    found[rows] = np.select([*in_order.values()], [*in_order])
    return found


def _in_any(holds: Array) -> Array:
    """For each fit, whether it holds of any observation or component."""
    return np.asarray(holds.any(tuple(range(1, holds.ndim))))


def _is_possible(
    distribution: Distribution, data: Observations, fixed: Fixed, simplex_tolerance: float
) -> Array:
    """Whether some value of the free parameters puts each observation in the support."""
    x, is_exposed = data.sample, data.exposure is not None and distribution.takes_exposure
    exposure = [data.exposure] * is_exposed
    textbook = distribution.formulas[len(exposure)].textbook
    parameters = [
        fixed[entry.name][:, None] if entry.name in fixed else _most_permissive(entry)
        for entry in distribution.parameters
    ]
    is_possible = textbook(x, *parameters, *exposure).in_support & np.isfinite(x)
    if distribution.has_components:
        is_possible &= np.abs(x.sum(-1, keepdims=True) - 1) <= simplex_tolerance
    if distribution.is_discrete:  # a mean of 0 allows no count of 1, or of more
        is_possible &= (x == 0) | (textbook(1.0, *parameters, *exposure).log_density != -np.inf)
    return np.asarray(is_possible)


def _most_permissive(parameter: Input) -> Array:
    """Only a parameter that may be any number can bound the support."""
    unbounded = np.inf if parameter.exceeds else -np.inf
    return np.array([unbounded if parameter.domain is FINITE else parameter.example[0]], float)
