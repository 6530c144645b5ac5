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
) -> Array:
    """An estimator may end on a boundary where no estimate `exists`."""
    found = np.full(len(exists), Reason.NONE)
    if not len(rows := np.flatnonzero(~exists | is_on_boundary)):
        return found
    data, fixed = data.rows(rows), rows_of(fixed, rows)
    first, is_discrete = data.first, distribution.is_discrete

    is_unknown = ~(data.size > 0) | data.any(lambda part: np.isnan(part.exposed(1.0)))
    for values in fixed.values():
        is_unknown |= np.isnan(values).reshape(len(rows), -1).any(1)
    facts = {
        Reason.NO_OBSERVATIONS: is_unknown,
        Reason.OUTSIDE_SUPPORT: data.any(
            lambda part: ~_is_possible(distribution, part, fixed, simplex_tolerance)
        ),
        Reason.ZERO: distribution.fits_logarithms and data.any(lambda part: part.sample == 0),
        Reason.ALL_ZERO: is_discrete and ~data.any(lambda part: part.sample != 0),
        Reason.NOT_OVERDISPERSED: is_discrete and is_on_boundary[rows],
        Reason.CONSTANT: not is_discrete
        and ~(exists[rows] | data.any(lambda part: part.sample != first)),
    }
    found[rows] = Reason.of(Status.of(exists=exists[rows], on_boundary=True), facts)
    return found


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
