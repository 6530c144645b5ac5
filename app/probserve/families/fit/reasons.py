"""Why a fit has no estimate, or ended on the boundary."""

import numpy as np

from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.fitting import Fixed, rows_of
from probserve.distributions.common.observations import Observations, Sample
from probserve.estimation.outcomes import Reason, Status
from probserve.fields import FINITE, Input
from probserve.tensors import Array


def reasons(
    distribution: Distribution,
    data: Sample,
    fixed: Fixed,
    is_on_boundary: Array,
    exists: Array,
    simplex_tolerance: float,
    is_unbounded: Array | bool = False,
) -> Array:
    """An estimator may end on a boundary where no estimate `exists`."""
    found = np.full(len(exists), Reason.NONE)
    if not len(rows := np.flatnonzero(~exists | is_on_boundary)):
        return found
    data, fixed = data.rows(rows), rows_of(fixed, rows)
    first, is_discrete = data.first, distribution.is_discrete
    has_dispersion = is_discrete and len(distribution.parameters) > 1

    is_unknown = ~(data.size > 0) | data.any(lambda part: np.isnan(part.exposed(1.0)))
    for values in fixed.values():
        is_unknown |= np.isnan(values).reshape(len(rows), -1).any(1)
    facts = {
        Reason.NO_OBSERVATIONS: is_unknown,
        Reason.OUTSIDE_SUPPORT: data.any(
            lambda part: ~_is_possible(distribution, part, fixed, simplex_tolerance)
        ),
        Reason.ZERO: data.any(lambda part: np.isin(part.sample, distribution.poles)),
        Reason.ALL_ZERO: is_discrete and ~data.any(lambda part: part.sample != 0),
        Reason.NOT_OVERDISPERSED: has_dispersion and is_on_boundary[rows],
        Reason.CONSTANT: not is_discrete
        and ~(
            exists[rows] | data.any(lambda part: (part.sample != first) | part.bounds.is_censored)
        ),
        Reason.UNBOUNDED: (is_unbounded & ~exists)[rows],
    }
    found[rows] = Reason.of(Status.of(exists=exists[rows], on_boundary=True), facts)
    return found


def _is_possible(
    distribution: Distribution, data: Observations, fixed: Fixed, simplex_tolerance: float
) -> Array:
    """Whether some value of the free parameters puts each observation in the support."""
    x, is_exposed = data.sample, data.exposure is not None and distribution.per is not None
    exposure = [data.exposure] * is_exposed
    parameters = [
        fixed[entry.name][:, None] if entry.name in fixed else _widest(distribution, entry, x)
        for entry in distribution.parameters
    ]
    terms = distribution.formulas[-is_exposed].textbook(x, *parameters, *exposure)
    is_possible = (terms.in_support & np.isfinite(x)) | np.isin(x, distribution.poles)
    if distribution.has_components:
        is_possible &= np.abs(x.sum(-1, keepdims=True) - 1) <= simplex_tolerance
    if distribution.is_discrete:  # as for a count above 0 at a mean of 0
        is_possible &= terms.log_density != -np.inf
    return np.asarray(is_possible)


def _widest(distribution: Distribution, parameter: Input, x: Array) -> Array:
    """A location can be at the observation itself."""
    if parameter.domain is FINITE and parameter.name not in distribution.widest:
        return x
    return np.array([distribution.widest.get(parameter.name, parameter.example[0])], float)
