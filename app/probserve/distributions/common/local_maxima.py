"""Fits whose likelihood may have several maxima, a legal boundary, and no bound elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from probserve.distributions.common.fitting import (
    Estimate,
    Fixed,
    Likelihood,
    Start,
    loglik_of,
    maximum_likelihood,
)
from probserve.distributions.common.observations import Observations, Sample
from probserve.estimation.newton import GivesUp, Maximum
from probserve.estimation.outcomes import Status
from probserve.formulas import Formula
from probserve.tensors import Array

CLIMB_TOLERANCE = 1e-3  # the highest climb is then finished
LEAST_SCALE = 1e-12  # of the data's spread: below it, the fit is closing in on one value
_FEW = 40  # observations, with which a likelihood often has several maxima


def quartiles_and_spread(data: Sample) -> tuple[Array, Array]:
    """Roughly. The spread is the interquartile range, or what stands in for that among ties."""
    lower, median, upper = quartiles = data.rough_quartiles()
    if (spread := upper - lower).all():
        return quartiles, spread
    deviation = data.average(lambda part: np.abs(part.sample - median[:, None]))
    return quartiles, np.where(spread > 0, spread, deviation)


@dataclass(frozen=True)
class Landscape:
    """Of a distribution with a location, a scale `sigma` and a shape. The tests see all three."""

    formula: Formula
    location: str
    boundary: Estimate  # NaN where the parameters that are held rule it out
    is_at_boundary: Callable[[Array], Array]  # or beyond it
    gives_up: GivesUp  # once a climb runs to the boundary, or to where there is no bound
    climb: Callable[[Likelihood, GivesUp], Maximum]

    def highest(self, data: Sample, fixed: Fixed, starts: Sequence[Fixed], usual: int) -> Estimate:
        """The highest of the local maxima and the boundary.

        The starts after the `usual` first ones are for fits with few observations, or no maximum
        yet. If none is found, the last start decides between the boundary and no estimate.
        """
        fits, is_few = np.arange(len(data.size)), data.reduce(_count) <= _FEW
        top, point = np.full(len(fits), -np.inf), np.empty((len(fits), 3))
        for number, start in enumerate(starts):
            likelihood = Likelihood.of(self.formula, data, fixed, self._from(start))
            if number >= usual:
                likelihood.values[~is_few & (top > -np.inf)] = np.nan
            found = self.climb(likelihood, self.gives_up)
            is_higher = (found.status <= Status.ON_BOUNDARY) & (found.value > top)
            point[is_higher], top[is_higher] = found.point[is_higher], found.value[is_higher]

        point[top == -np.inf] = found.point[top == -np.inf]
        names = [each.name for each in likelihood.entries]
        at_boundary = [np.reshape({**self.boundary.parameters, **fixed}[n], (-1, 1)) for n in names]
        height = loglik_of(data, self.formula, at_boundary)
        is_lost = self.gives_up(point, fits) & (top == -np.inf)
        leads_there = self.is_at_boundary(point) | (~is_lost & (height >= found.value))
        is_on_boundary = (height > top) & ((top > -np.inf) | leads_there)
        is_on_boundary &= ~np.isnan(sum(self.boundary.parameters.values()))
        point[is_on_boundary | is_lost] = np.nan
        best = self._from(dict(zip(names, point.T, strict=True)))
        inside = maximum_likelihood(self.formula, data, fixed, best)

        def merged(on_boundary: Fixed, others: Fixed) -> Fixed:
            return {
                n: np.where(is_on_boundary, on_boundary.get(n, np.nan), others[n]) for n in names
            }

        return Estimate(
            merged(self.boundary.parameters, inside.parameters),
            merged(self.boundary.standard_errors, inside.standard_errors),
            np.where(is_on_boundary, Status.ON_BOUNDARY, inside.status),
            lambda: np.where(
                is_on_boundary[:, None, None], self.boundary.correlations(), inside.correlations()
            ),
            is_lost & ~is_on_boundary,
        )

    def _from(self, parameters: Fixed) -> Start:
        return Start(parameters, units={self.location: parameters["sigma"]})


def _count(data: Observations) -> Array:
    return np.asarray(np.count_nonzero(data.weights, 1))
