"""Maximising over parameters that have domains, in coordinates that have none."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from probserve.estimation.matrices import diagonals, taken
from probserve.estimation.newton import TOLERANCE, Bounds, GivesUp, Maximum, maximise
from probserve.estimation.objective import Derivatives, ScaledObjective
from probserve.estimation.outcomes import Status
from probserve.fields import POSITIVE, Domain
from probserve.tensors import Array

_FIRST_RADIUS = 2
_AS_GOOD_AS_THE_END = 1e-9  # of a unit; any nearer, and rounding decides the sign of a gradient


class Coordinates(NamedTuple):
    """Each is 0 at the start. Arrays are [problems, P], or [P].

    A parameter with no end moves in its unit. Any other's coordinate is the logarithm of its odds:
    the distance from one end, over the share of the domain that is left. If that end is a legal
    estimate, a unit is added to the odds, so that the solver can reach the end and stop there.
    """

    start: Array
    units: Array
    first_odds: Array  # at the start, with the unit
    ends: Array
    signs: Array  # of the way from the end into the domain, or 0 if there is no end
    widths: Array

    @classmethod
    def of(cls, domains: Sequence[Domain], start: Array, units: Array) -> "Coordinates":
        """A unit of 0 is none: the end is then out of reach, or the parameter moves in ones."""
        ends, signs, widths, is_legal = np.reshape([*map(_measured, domains)], (-1, 4)).T
        units = np.where(signs == 0, np.where(units == 0, 1, units), units * is_legal)
        return cls(start, units, _odds(start - ends, widths) + units, ends, signs, widths)

    def rows(self, chosen: Array) -> "Coordinates":
        start, units, first_odds = (taken(each, chosen) for each in self[:3])
        return self._replace(start=start, units=units, first_odds=first_odds)

    def point_of(self, values: Array) -> Array:
        ratios = (_odds(values - self.ends, self.widths) + self.units) / self.first_odds
        straight = (values - self.start) / self.units
        return np.where(values == self.start, 0, np.where(self.signs, np.log(ratios), straight))

    def at(self, point: Array) -> tuple[Array, Array, Array]:
        """The parameters, their derivatives, and their second derivatives over those."""
        shifted = self.first_odds * np.exp(point)
        odds = shifted - self.units
        odds *= odds >= _AS_GOOD_AS_THE_END * self.units
        left = 1 / (1 + odds / self.widths)
        values, first = self.ends + self.signs * odds * left, self.signs * shifted * left * left
        second, is_straight = 1 - 2 * shifted * left / self.widths, self.signs == 0
        values[:, is_straight] = (self.start + self.units * point)[:, is_straight]
        first[:, is_straight], second[:, is_straight] = self.units[:, is_straight], 0
        return values, first, second

    def is_at_an_end(self, values: Array) -> Array:
        return np.asarray((values == self.ends) & (self.signs != 0))


def _odds(distances: Array, widths: Array) -> Array:
    return np.asarray(1 / (1 / np.abs(distances) - 1 / widths))


def _measured(domain: Domain) -> tuple[float, int, float, bool]:
    """The end to measure from, the way inwards, the width, and whether that end is in it."""
    width = domain.high - domain.low
    if domain.high < np.inf and (domain.includes_high or domain.low == -np.inf):
        return domain.high, -1, width, domain.includes_high
    if domain.low > -np.inf:
        return domain.low, 1, width, domain.includes_low
    return 0, 0, width, False


def maximise_within(
    objective: ScaledObjective,
    coordinates: Coordinates,
    limits: Bounds | None = None,
    tolerance: float = TOLERANCE,
    gives_up: GivesUp | None = None,
    least_size: float | None = None,
) -> Maximum:
    """The point found is of the parameters.

    One that is stopped by its `limits` is no estimate, unless its domain has no end.
    """

    def in_coordinates(point: Array, rows: Array) -> Derivatives:
        values, jacobian, curvature = coordinates.rows(rows).at(point)
        at = objective(values, rows, jacobian)
        diagonals(at.hessian)[...] += at.gradient * curvature
        return at

    start = coordinates.start
    least = np.where(coordinates.signs, coordinates.point_of(coordinates.ends), -np.inf)
    greatest = np.full(start.shape, np.inf)
    if limits is not None:
        ends = [coordinates.point_of(each) for each in limits]
        is_limited = np.isfinite(limits[0]) | np.isfinite(limits[1])
        least = np.where(is_limited, np.fmax(least, np.minimum(*ends)), least)
        greatest = np.where(is_limited, np.maximum(*ends), greatest)
    found = maximise(
        in_coordinates,
        0 * start,
        bounds=(least, greatest),
        radius=_FIRST_RADIUS,
        tolerance=tolerance,
        gives_up=gives_up and (lambda at, rows: gives_up(coordinates.rows(rows).at(at)[0], rows)),
        least_size=least_size,
    )
    values = coordinates.at(found.point)[0]
    is_at_an_end = coordinates.is_at_an_end(values)
    is_stopped = ((found.point <= least) | (found.point >= greatest)) & ~is_at_an_end
    exists = (found.status != Status.NO_ESTIMATE) & ~(is_stopped & (coordinates.signs != 0)).any(1)
    converged = found.status == Status.CONVERGED
    status = Status.of(exists=exists, converged=converged, on_boundary=is_at_an_end.any(1))
    return found._replace(point=values, value=np.where(exists, found.value, np.nan), status=status)


def positive_maximum(
    objective: Callable[[Array, Array], Derivatives], start: Array
) -> tuple[Array, Array]:
    """Where an objective of one positive number is highest, and the status."""
    coordinates = Coordinates.of([POSITIVE], start[:, None], 0 * start[:, None])
    found = maximise_within(
        lambda values, rows, units: objective(values[:, 0], rows).in_units(units), coordinates
    )
    return found.point[:, 0], found.status
