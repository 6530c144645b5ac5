"""A sample's likelihood as an objective, and its maximum from a distribution's start."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from probserve.distributions.common.observations import Observations, Sample
from probserve.distributions.common.support_ends import SupportEnds
from probserve.estimation.coordinates import Coordinates, maximise_within
from probserve.estimation.matrices import diagonals, dot, inverted, outer
from probserve.estimation.newton import ROUGH_TOLERANCE, TOLERANCE, Bounds, GivesUp, Maximum
from probserve.estimation.objective import Derivatives
from probserve.estimation.outcomes import Status
from probserve.estimation.peaks import highest_peak
from probserve.estimation.pieces import maximise_in_pieces
from probserve.fields import FINITE, Input, Role
from probserve.formulas import Formula
from probserve.tensors import Array

Fixed = Mapping[str, Array]  # the parameters that were given, with an entry for each fit

# These are for data that are seen in part, whose weights sum to about 1.
_LEAST_SIZE = 1e-3  # of the terms of a likelihood, which may cancel
_VAGUE = 100  # a standard error, in units, that shows an unfinished climb to be on a plateau


def rows_of(given: Fixed, rows: Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in given.items()}


class Estimate(NamedTuple):
    """A parameter that is NaN, or outside its domain, means that the fit has no estimate."""

    parameters: Mapping[str, Array]
    standard_errors: Mapping[str, Array]
    status: Any = Status.CONVERGED
    # What stretches to [fits, P, P], right off the diagonal. It may be vast, and is seldom wanted.
    correlations: Callable[[], Array | float] = lambda: 0
    is_unbounded: Any = False  # the likelihood, which is why there is no estimate


class Start(NamedTuple):
    """Where the solver begins. NaN means that the fit has no estimate."""

    parameters: Mapping[str, Array]
    exact: Sequence[str] = ()  # those that are at their best already, whatever the others are
    # For a location, or a parameter that may end on its boundary: a change that matters a little.
    units: Mapping[str, Array] = MappingProxyType({})
    # A positive parameter along which there may be several maxima, and the range to look in.
    survey: tuple[str, Array, Array] | None = None
    tilt: Mapping[str, Array] = MappingProxyType({})  # times each parameter, it adds to the value


Estimator = Callable[[Sample, Fixed], Estimate | Start]


@dataclass(frozen=True)
class Likelihood:
    """As a function of some of the parameters."""

    formula: Formula
    data: Sample
    entries: Sequence[Input]
    values: Array  # [fits, parameters]: those that are held, and the start of the others
    units: Array
    tilt: Array
    free: list[int]

    @classmethod
    def of(cls, formula: Formula, data: Sample, fixed: Fixed, start: Start) -> "Likelihood":
        entries = [each for each in formula.inputs if each.role is Role.PARAMETER]

        def table(given: Mapping[str, Array]) -> Array:
            columns = (given.get(each.name, 0.0) for each in entries)
            return np.column_stack([np.broadcast_to(each, len(data.size)) for each in columns])

        free = [i for i, each in enumerate(entries) if each.name not in (*fixed, *start.exact)]
        values, units = table({**start.parameters, **fixed}), table(start.units)
        return cls(formula, data, entries, values, units, table(start.tilt), free)

    def __call__(self, values: Array, rows: Array, units: Array) -> Derivatives:
        formula, free = self.formula, self.free
        parameters = list(self.values.take(rows, 0).T[..., None])
        for position, each in zip(free, values.T, strict=True):
            parameters[position] = each[:, None]

        found = self.data.rows(rows).reduce(
            lambda part: derivatives(part, formula, parameters, free, units)[0]
        )
        tilt = self.tilt[rows][:, free]
        return found + Derivatives(dot(tilt, values), tilt * units, np.zeros(()))

    def holding(self, position: int) -> "Likelihood":
        return replace(self, free=[each for each in self.free if each != position])

    def coordinates(self) -> Coordinates:
        domains = [self.entries[each].domain or FINITE for each in self.free]
        return Coordinates.of(domains, self.values[:, self.free], self.units[:, self.free])

    def filled(self, values: Array, rows: Array | slice) -> Array:
        """All of those fits' parameters, from the free ones."""
        parameters = self.values[rows].copy()
        parameters[:, self.free] = values
        return parameters

    def maximum(self, tolerance: float = TOLERANCE, gives_up: GivesUp | None = None) -> Maximum:
        """Its point has the held parameters too, and so have those that `gives_up` sees."""
        by_free = gives_up and (lambda values, rows: gives_up(self.filled(values, rows), rows))
        least_size = _LEAST_SIZE if self.data.is_partial else None

        def climb(start: Array, limits: Bounds | None = None) -> Maximum:
            coordinates = replace(self, values=self.filled(start, slice(None))).coordinates()
            return maximise_within(self, coordinates, limits, tolerance, by_free, least_size)

        start, ends = self.values[:, self.free], self.support_ends()
        if ends.sides.any():
            margins = ends.margins(start, self.units[:, self.free])
            found = maximise_in_pieces(climb, start, ends.limits(), ends.kinks_around, margins)
        else:
            found = climb(start)
        return found._replace(point=self.filled(found.point, slice(None)))

    def support_ends(self) -> SupportEnds:
        """With exact data, an estimator places them itself."""
        sides = np.array([self.entries[each].support_end for each in self.free])
        return SupportEnds(self.data, sides * self.data.is_partial)

    def highest_maximum(self, position: int, low: Array, high: Array) -> Maximum:
        latest = self.values.copy()

        def refitted(start: Array, value: Array, rows: Array) -> Maximum:
            values = np.full(start.shape, np.nan)  # which leaves the other fits out
            values[rows], values[rows, position] = start[rows], value
            values[np.isnan(values[:, position])] = np.nan
            return replace(self, values=values).holding(position).maximum(ROUGH_TOLERANCE)

        def profile(value: Array, rows: Array) -> Array:
            found = refitted(latest, value, rows)
            np.copyto(latest, found.point, where=np.isfinite(found.point))
            return np.asarray(found.value[rows])

        def climb(value: Array) -> Maximum:
            start = refitted(self.values, value, np.arange(len(value))).point
            return replace(self, values=start).maximum()

        return highest_peak(profile, climb, low, high, bool(self.units[:, position].any()))


def maximum_likelihood(formula: Formula, data: Sample, fixed: Fixed, start: Start) -> Estimate:
    likelihood = Likelihood.of(formula, data, fixed, start)
    names, (fits, count) = [each.name for each in likelihood.entries], likelihood.values.shape
    free = [position for position, name in enumerate(names) if name not in fixed]
    if start.survey and start.survey[0] not in fixed:
        found = likelihood.highest_maximum(names.index(start.survey[0]), *start.survey[1:])
    else:
        found = likelihood.maximum()

    errors, correlations = np.full((fits, count), np.nan), np.zeros((fits, count, count))
    at_maximum = replace(likelihood, values=found.point, free=free)
    places = np.array(free, int)
    errors[:, free], correlations[:, places[:, None], places], is_inside = _errors(at_maximum)
    is_converged = found.status != Status.NOT_CONVERGED
    is_lost = np.isnan(found.value)
    if data.is_partial:
        coordinates = at_maximum.coordinates()
        is_precise = errors[:, free] < _VAGUE * np.abs(coordinates.at(0 * coordinates.start)[1])
        is_lost |= ~is_converged & ~(is_precise | ~is_inside).all(1)
    return Estimate(
        dict(zip(names, np.where(is_lost, np.nan, found.point.T), strict=True)),
        dict(zip(names, errors.T, strict=True)),
        Status.of(converged=is_converged, on_boundary=~is_inside.all(1)),
        lambda: correlations,
    )


def loglik_of(data: Sample, formula: Formula, parameters: list[Array]) -> Array:
    no_units = np.empty((len(data.size), 0))
    return data.reduce(lambda part: derivatives(part, formula, parameters, [], no_units)[0].value)


def derivatives(
    data: Observations,
    formula: Formula,
    parameters: list[Array],
    free: list[int],
    units: Array,
    with_hessian: bool = True,
) -> tuple[Derivatives, int]:
    """Of each log-likelihood, in those units, and how many censored values are impossible."""
    exact = data.exact
    value, *gradients = exact.gradients(formula, parameters)
    gradient = np.hstack([units[:, :0], *(gradients[each] for each in free)]) * units
    hessian = _hessian(exact, formula, parameters, free, units) if with_hessian else np.zeros(())
    if not data.intervals:
        return Derivatives(value, gradient, hessian), 0
    averages, impossible = data.intervals.averages(formula, parameters, free, units, with_hessian)
    return Derivatives(value, gradient, hessian) + averages.times(data.size), impossible


def _hessian(
    data: Observations, formula: Formula, parameters: list[Array], free: list[int], units: Array
) -> Array:
    """A unit goes in with the weights, which the kernel applies before anything can overflow."""
    hessian = np.empty((*units.shape, len(free)))
    for i, position in enumerate(free):
        weighted = data.with_weights(partial(np.multiply, units[:, i, None]))
        row = weighted.hessian_row(formula, parameters, position)
        for j in range(i + 1):
            hessian[:, i, j] = hessian[:, j, i] = row[free[j]][:, 0] * units[:, j]
    return hessian


def _errors(likelihood: Likelihood) -> tuple[Array, Array, Array]:
    """From the observed information about the parameters that are inside their domains."""
    formula, free, coordinates = likelihood.formula, likelihood.free, likelihood.coordinates()
    values, units = coordinates.start, coordinates.at(0 * coordinates.start)[1]
    is_inside, identity = ~coordinates.is_at_an_end(values), np.eye(len(free))
    is_inside &= likelihood.support_ends().kinks_around(values)[0] != values
    parameters = list(likelihood.values.T[..., None])

    def curvature(part: Observations) -> Array:
        if part.is_partial:
            return derivatives(part, formula, parameters, free, units)[0].hessian
        return _hessian(part, formula, parameters, free, units)

    hessian = likelihood.data.reduce(curvature)
    covariance, _, is_definite = inverted(np.where(outer(is_inside, is_inside), -hessian, identity))
    roots = np.sqrt(diagonals(covariance)) * np.sign(units)
    errors = np.where(is_inside & is_definite[:, None], roots * units, np.nan)
    return errors, covariance / outer(roots, roots), is_inside
