"""Second derivatives from differences of exact gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probserve.estimation.matrices import diagonals
from probserve.tensors import Array

# From points [count, P] and each one's problem: the values, and the gradients. Where the function
# is not defined, the value is -inf.
Gradients = Callable[[Array, Array], tuple[Array, Array]]

# A step is sized by how much the value curves over it, as a share of the function's size.
_CENTRAL, _ONE_SIDED = 1e-10, 1e-15
_FIRST_STEP, _SHORTEST_STEP = 1e-5, 1e-8  # as shares of the unknown
_STRAIGHT = 1e-4  # the most that the gradient may bend, as a share of its change
_ROUNDING = 1e-12  # as a share of that size
_MOST_CHANGE = 1e4
_LONGEST_STEP = 1e20  # as a multiple of the unknown, or of 1
_MOST_TRIES = 14


class Curvature(NamedTuple):
    value: Array
    hessian: Array
    is_measured: Array  # for each unknown: whether a step showed its own second derivative


def hessian_at(function: Gradients, point: Array, rows: Array, least_size: Array) -> Curvature:
    """Each unknown's step is found by trial, since nothing says what its unit is.

    `least_size` is that of the terms that each value adds up.
    """
    count, width = point.shape
    value, gradient = function(point, rows)
    size = np.maximum(np.abs(value), least_size)
    hessian, is_measured = np.zeros((count, width, width)), np.zeros(point.shape, bool)
    problem, axis = np.nonzero(np.broadcast_to(np.isfinite(value)[:, None], point.shape))
    step = _FIRST_STEP * np.where(point == 0, 1, np.abs(point))[problem, axis]
    has_grown, has_shrunk = np.zeros((2, len(step)), bool)

    def change(sign: int) -> tuple[Array, Array, Array]:
        """In the unknown, the value and the gradient. All are 0 for a step out of the domain."""
        moved, each = point[problem], np.arange(len(problem))
        moved[each, axis] += sign * step
        values, gradients = function(moved, rows[problem])
        is_inside = np.isfinite(values) & np.isfinite(gradients[each, axis])
        return (
            np.where(is_inside, moved[each, axis] - point[problem, axis], 0),
            np.where(is_inside, values - value[problem], 0),
            np.where(is_inside[:, None], gradients - gradient[problem], 0),
        )

    for tries in range(_MOST_TRIES):
        if not len(problem):
            break
        (up, rise, ahead), (down, fall, behind) = change(1), change(-1)
        columns, own = (ahead - behind) / (up - down)[:, None], (np.arange(len(axis)), axis)
        is_central, curve = up * down != 0, columns[own] * step * step
        bend = np.abs((ahead[own] / up - behind[own] / down) / columns[own])
        excess = np.abs(curve) / size[problem] / np.where(is_central, _CENTRAL, _ONE_SIDED)
        is_bent = np.abs(rise + fall - curve) > np.abs(curve) / 10 + _ROUNDING * size[problem]
        is_bent = is_central & (is_bent | ((excess > 1e-6) & (bend > 10 * _STRAIGHT)))
        unknown = np.abs(point[problem, axis])
        can_shrink = step > _SHORTEST_STEP * unknown
        is_long = is_bent | (up == down) | ((excess > 100) & can_shrink)
        is_short = ~is_long & (excess < np.where(is_central, 1e-5, 1e-2))
        is_straight = is_central & ~is_long & (bend < _STRAIGHT)

        # A short step will do if it is straight. Rounding can make it so, and it grows while it is.
        was_measured = is_measured[problem, axis]
        is_right = is_straight | ~(is_long | is_short | was_measured)
        # A step that has grown and shown nothing may have left the neighbourhood.
        kept = np.flatnonzero(is_right | ~(has_grown | was_measured))
        hessian[problem[kept], axis[kept]] = columns[kept]
        is_measured[problem, axis] |= is_right
        factor = np.nan_to_num(excess**-0.5).clip(1 / _MOST_CHANGE, _MOST_CHANGE)
        step = step * np.where(is_long, np.minimum(factor, 0.1), factor)
        step[is_short & (step < _FIRST_STEP) & (tries == 3)] = _FIRST_STEP  # it is as good as 0
        has_grown, has_shrunk = has_grown | is_short, has_shrunk | is_long
        can_grow = ~has_shrunk & (step < _LONGEST_STEP * np.maximum(unknown, 1))
        goes_on = (is_long | (is_short & can_grow)) & (is_straight | ~was_measured)
        problem, axis, step, has_grown, has_shrunk = (
            each[goes_on] for each in (problem, axis, step, has_grown, has_shrunk)
        )

    # Each mixed derivative was found twice, and a step that was measured is the one to trust.
    is_better = is_measured[..., None] > is_measured[:, None]
    np.copyto(hessian, hessian.mT.copy(), where=is_better.mT)
    return Curvature(value, (hessian + hessian.mT) / 2, is_measured & (diagonals(hessian) != 0))


def along(function: Gradients, point: Array, rows: Array, steps: Array) -> tuple[Array, Array]:
    """The values [problems, K] and gradients [problems, K, P] after each of `steps`, its rows."""
    moved = point[:, None] + steps
    values, gradients = function(moved.reshape(-1, point.shape[1]), rows.repeat(steps.shape[1]))
    return values.reshape(steps.shape[:2]), gradients.reshape(steps.shape)
