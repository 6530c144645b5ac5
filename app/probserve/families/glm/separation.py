"""Counts of 0 whose means can fall for ever, which makes some coefficients infinite.

That depends only on the design and on which counts are positive. Where all trials succeeded,
it is the failures that are 0, and the caller reverses the signs of that row and of its offset.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.observations import Observations
from probserve.distributions.common.regression import LogLink
from probserve.estimation.matrices import times
from probserve.families.glm.design import Design, NullSpace, largest_entries
from probserve.tensors import Array

_MOST_ITERATIONS = 60
_FAR = 30  # how far a logarithm falls, at least
_STILL = 1e-6
_ROUNDING = 1e-13  # beside a direction's largest component


class Separation(NamedTuple):
    """Each has a first axis of fits."""

    vanishes: Array  # for each observation
    falls: Array  # how quickly its predictor falls along `direction`
    direction: Array  # for each coefficient
    space: NullSpace  # of the observations that do not vanish


class Limit(NamedTuple):
    shift: Array  # of the coefficients, which stands for the infinite one
    space: NullSpace

    def predictors(self, rows: Array, shifted: Array) -> Array:
        """Those of rows that run off: far down if they fall as the vanishing ones do, else NaN."""
        return np.where(times(rows, self.shift) < 1 - _FAR, np.minimum(shifted, -_FAR), np.nan)


def separation(
    matrix: Array,
    is_counted: Array,
    is_positive: Array,
    is_held: Array,
    check_limits: Callable[[], None],
) -> Separation:
    """`is_held` marks the coefficients that cannot run off, as under a ridge."""
    matrix = np.where(is_counted[..., None], matrix, 0)
    units = largest_entries(matrix)
    units[units == 0] = 1
    matrix /= units[:, None]

    def orthonormal(moves: Array, is_used: Array) -> Design:
        return Design.of(moves, is_used, np.zeros(moves.shape[2]), check_limits)

    def held_by(is_used: Array) -> Design:
        return Design.of(matrix, is_used, 1.0 * is_held, check_limits)

    # Newton's method on the sum of ln(1 + fall), which is unbounded for just those that vanish.
    # It ends up doubling their terms at each step, and leaving the others' as they are.
    moves, is_zero = matrix @ _free_directions(held_by(is_positive)), is_counted & ~is_positive
    slack, growth = np.ones(is_zero.shape), np.zeros(is_zero.shape)
    rows = np.arange(len(slack))
    for _ in range(_MOST_ITERATIONS):
        design = orthonormal(moves[rows] / slack[rows, :, None], is_zero[rows])
        growth[rows] = step = design.predict(design.project(1.0 * is_zero[rows]))
        is_settled = ((np.abs(step) < _STILL) | (np.abs(step - 1) < 0.25)).all(1)
        rows, step = rows[~is_settled], step[~is_settled]
        if not len(rows):
            break
        slack[rows] *= 1 + step / np.maximum(1, -2 * step.min(1, keepdims=True))

    vanishes = growth > 0.5
    rest = held_by(is_counted & ~vanishes)
    free = _free_directions(rest)
    design = orthonormal(matrix @ free, vanishes)
    coordinates = design.project(vanishes * slack * growth)
    falls = design.predict(coordinates)
    is_sound = ((falls > 0) == vanishes).all(1, keepdims=True)
    direction = -(free @ design.coefficients(coordinates)[..., None])[..., 0] / units
    directions, scales, *rounding = rest.null_space()
    space = NullSpace(directions * is_sound[..., None], scales * units, *rounding)
    return Separation(vanishes & is_sound, falls, direction * is_sound, space)


def _free_directions(design: Design) -> Array:
    """As columns, the changes of the coefficients that move no predictor and pay no penalty."""
    free = design.basis * design.is_null[:, None] / design.scales[..., None]
    free = free[..., design.is_null.any(0)]
    free = np.nan_to_num(free / np.abs(free).max(1, keepdims=True, initial=0))
    return np.where(np.abs(free) > _ROUNDING, free, 0)


def limit_of(data: Observations, matrix: Array, coefficients: Array, found: Separation) -> Limit:
    """Far enough that the means that vanish add up to nearly 0."""
    logarithms = (matrix @ coefficients[..., None])[..., 0] + np.log(data.size)[:, None]
    logarithms += LogLink().offset(data)
    needed = np.where(found.vanishes, (_FAR + np.maximum(logarithms, 0)) / found.falls, 0)
    return Limit(needed.max(1, keepdims=True) * found.direction, found.space)
