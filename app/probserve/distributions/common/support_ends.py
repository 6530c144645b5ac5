"""Parameters that are an end of the support, in a fit of data that are seen in part.

The likelihood has a kink wherever such an end passes the end of an interval.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.observations import Observations, Sample
from probserve.estimation.newton import Bounds
from probserve.tensors import Array

_MARGIN = 1e-9  # of a unit


class SupportEnds(NamedTuple):
    data: Sample
    sides: Array  # for each free parameter: -1 for a lower end, 1 for an upper one, or else 0

    def limits(self) -> Bounds:
        """An end leaves room for the data, and changes nothing once it is past the truncation."""
        least, greatest = (each[:, None] for each in self.data.span())
        below = self.data.least(lambda part: part.bounds.below)[:, None]
        above = self.data.greatest(lambda part: part.bounds.above)[:, None]
        sides = [self.sides < 0, self.sides > 0]
        return np.select(sides, [below, greatest], -np.inf), np.select(
            sides, [least, above], np.inf
        )

    def margins(self, values: Array, units: Array) -> Array:
        return np.asarray((_MARGIN * units + 256 * np.spacing(np.abs(values))) * self.sides)

    def kinks_around(self, values: Array) -> Bounds:
        """The nearest at or below each value, and the nearest above."""
        low, high = np.full(values.shape, -np.inf), np.full(values.shape, np.inf)
        for place in np.flatnonzero(self.sides):
            low[:, place] = self.data.greatest(partial(_kinks, values[:, place, None], -np.inf))
            high[:, place] = self.data.least(partial(_kinks, values[:, place, None], np.inf))
        return low, high


def _kinks(at: Array, none: float, data: Observations) -> Array:
    """The data's ends that are on the same side of `at` as `none` is."""
    ends = np.hstack(data.bounds)
    return np.where((ends > at) == (none > 0), ends, none)
