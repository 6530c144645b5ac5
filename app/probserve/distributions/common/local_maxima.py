"""Fits whose likelihood may have several maxima, a legal boundary, and no bound elsewhere."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from probserve.distributions.common.fitting import (
    Estimate,
    Fixed,
    Likelihood,
    Start,
    maximum_likelihood,
)
from probserve.distributions.common.observations import Sample
from probserve.estimation.newton import GivesUp, Maximum
from probserve.estimation.outcomes import Status
from probserve.formulas import Formula
from probserve.tensors import Array

CLIMB_TOLERANCE = 1e-3  # the highest climb is then finished
LEAST_SCALE = 1e-12  # of the data's spread: below it, the fit is closing in on one value

Climb = Callable[[Likelihood, GivesUp], Maximum]


def climb(likelihood: Likelihood, gives_up: GivesUp) -> Maximum:
    return likelihood.maximum(CLIMB_TOLERANCE, gives_up)


def centre_and_spread(data: Sample) -> tuple[Array, Array]:
    """About the median and the interquartile range, or what stands in for that among ties."""
    lower, median, upper = data.rough_quartiles()
    if (spread := upper - lower).all():
        return median, spread
    deviation = data.average(lambda part: np.abs(part.sample - median[:, None]))
    return median, np.where(spread > 0, spread, deviation)


@dataclass(frozen=True)
class Landscape:
    """Of a distribution with a scale `sigma`. The two tests take tables of all its parameters."""

    formula: Formula
    location: str
    boundary: Estimate  # NaN where the parameters that are held rule it out
    reaches_boundary: Callable[[Array], Array]
    runs_off: GivesUp  # toward a likelihood with no bound
    climb: Climb = climb

    def highest(self, data: Sample, fixed: Fixed, starts: Iterable[Fixed]) -> Estimate:
        """The highest of the local maxima and the boundary.

        If there is no local maximum, the first start decides between the boundary and no estimate.
        """

        def gives_up(values: Array, rows: Array) -> Array:
            return np.asarray(self.reaches_boundary(values) | self.runs_off(values, rows))

        likelihoods = [Likelihood.of(self.formula, data, fixed, self._from(s)) for s in starts]
        climbs = [self.climb(each, gives_up) for each in likelihoods]
        heights = np.array([np.where(c.status == 0, c.value, -np.inf) for c in climbs])
        fits, top = np.arange(len(data.size)), heights.max(0)
        point = np.array([each.point for each in climbs])[heights.argmax(0), fits]

        names = [each.name for each in likelihoods[0].entries]
        at_boundary = [np.reshape({**self.boundary.parameters, **fixed}[n], (-1, 1)) for n in names]
        height = data.reduce(lambda part: part.gradients(self.formula, at_boundary)[0])
        is_beaten = (height > top) & ((top > -np.inf) | self.reaches_boundary(point))
        is_on_boundary = is_beaten & ~np.isnan(sum(self.boundary.parameters.values()))
        is_lost = gives_up(point, fits) & (top == -np.inf)
        point[is_on_boundary | is_lost] = np.nan
        start = self._from(dict(zip(names, point.T, strict=True)))
        inside = maximum_likelihood(self.formula, data, fixed, start)

        def merged(on_boundary: Fixed, others: Fixed) -> Fixed:
            return {
                n: np.where(is_on_boundary, on_boundary.get(n, np.nan), others[n]) for n in names
            }

        return Estimate(
            merged(self.boundary.parameters, inside.parameters),
            merged(self.boundary.standard_errors, inside.standard_errors),
            np.where(is_on_boundary, Status.ON_BOUNDARY, inside.status),
            lambda: np.where(is_on_boundary[:, None, None], 0, inside.correlations()),
            is_lost & ~is_on_boundary,
        )

    def _from(self, parameters: Fixed) -> Start:
        return Start(parameters, units={self.location: parameters["sigma"]})
