"""The solver, on a function that gives only its gradient and whose unknowns have any units.

It works along directions over which the function curves alike, and finds them anew every few steps.
So differences of gradients stay accurate where unknowns are nearly dependent.
"""

from typing import NamedTuple

import numpy as np

from probserve.estimation.differences import Gradients, along, hessian_at
from probserve.estimation.matrices import diagonals, times
from probserve.estimation.newton import maximise
from probserve.estimation.objective import Derivatives
from probserve.estimation.outcomes import Status
from probserve.tensors import Array

RUNAWAY = 23  # a logarithm that has moved this far is heading for an end of its domain
MANY_UNKNOWNS = 40  # from here, a Hessian costs more than the many more steps without one
_STEP = 1e-6  # along a direction; the Hessian's error is about as large, so it is damped by this
_LONGEST_STEP = 1e-2  # where rounding would hide a shorter one
_LONGEST, _LONGEST_LOGARITHM = 1e7, 1e3  # a direction, in the units that the start showed
_FIRST_RADIUS = 2
_STEPS_A_ROUND, _MOST_ROUNDS = 10, 25
_NO_GAIN = 1e-12
_MOST_QUASI_NEWTON_STEPS = 2000


class Summit(NamedTuple):
    point: Array
    value: Array
    directions: Array  # [problems, P, P]: over each row, the second derivative is -1 or is level
    units: Array  # the least change in each unknown that matters
    grain: Array  # the share of its unit that rounding an unknown may cost


def units_at(function: Gradients, point: Array, rows: Array, is_logarithm: Array) -> Array:
    """For each unknown, a change that is neither small nor large."""
    value, hessian, is_measured = hessian_at(function, point, rows, np.ones(len(rows)))
    units = np.where(is_measured, np.sqrt(_scales(value) / np.abs(diagonals(hessian))), 1)
    return np.asarray(units.clip(1e-140, np.where(is_logarithm, 1, 1e140)))


def _scales(values: Array) -> Array:
    """Far from the top, the function is far larger than its terms will be. As a column."""
    return np.asarray((np.abs(values) / 100).clip(1, 1e100)[:, None])


def climb(function: Gradients, start: Array, rows: Array, is_logarithm: Array) -> Summit:
    """The function's terms are of size 1 or so. It must be finite at the start."""
    units = units_at(function, start, rows, is_logarithm)
    longest = np.where(is_logarithm, _LONGEST_LOGARITHM, _LONGEST * units)
    point, value = start.copy(), function(start, rows)[0]
    if start.shape[1] > MANY_UNKNOWNS:
        for at in range(len(rows)):
            point[at] = _quasi_newton(function, start[at], rows[at : at + 1], units[at])
    directions, left = units[..., None] * np.eye(start.shape[1]), np.arange(len(rows))
    duals = np.eye(start.shape[1]) / units[..., None]  # the directions' inverse, transposed
    for rounds in range(_MOST_ROUNDS):
        old, scales = directions[left], _scales(value[left])[:, 0]
        step = np.sqrt(_grain(point[left], duals[left])).clip(_STEP, _LONGEST_STEP)
        point[left], reached, hessian, is_done = _round(
            function, point[left], rows[left], old, step, scales
        )
        sizes, axes = np.linalg.eigh(hessian / _scales(reached)[..., None])
        is_done &= (np.abs(np.log10(np.abs(sizes))) < 3).all(1)
        is_done |= (rounds > 2) & ~(reached - value[left] > _NO_GAIN * (np.abs(reached) + 1))
        is_done |= (is_logarithm & (np.abs(point - start)[left] > RUNAWAY)).any(1)
        # By a root of the Hessian's size, to which the longest that a direction may be is added.
        turned = axes.mT @ old
        roots = np.sqrt(np.abs(sizes) + _STEP)[..., None] * np.eye(start.shape[1])
        stacked = np.concatenate([roots, (turned / longest[left, None]).mT], 1)
        root = np.asarray(np.linalg.qr(stacked, "r"))
        directions[left] = np.linalg.solve(root.mT, turned)
        duals[left] = root @ axes.mT @ duals[left]
        value[left] = reached
        if not len(left := left[~is_done]):
            break
    directions /= np.sqrt(_scales(value))[..., None]
    units = np.fmin(units, 1 / np.hypot.reduce(duals, 1, initial=0)).clip(1e-140)
    return Summit(point, value, directions, units, _grain(point, duals))


def _grain(point: Array, duals: Array) -> Array:
    return np.asarray((np.abs(duals).max(1) * np.spacing(np.abs(point))).max(1))


def _round(
    function: Gradients, origin: Array, rows: Array, directions: Array, step: Array, scales: Array
) -> tuple[Array, Array, Array, Array]:
    """The point, its value, the Hessian along the directions, and whether it has converged."""
    count, size = origin.shape
    best, hessians = np.full(count, -np.inf), np.zeros((count, size, size))
    steps = iter(range(_STEPS_A_ROUND))

    def objective(shift: Array, some: Array) -> Derivatives:
        own = directions[some]
        point = origin[some] + times(own.mT, shift)
        value, gradient = function(point, rows[some])
        # The solver would refuse a lower point, so it needs no Hessian.
        is_worthy = value >= best[some] - 1e-9 * (np.abs(value) + 1)
        worthy = np.flatnonzero(is_worthy := is_worthy & np.isfinite(value + gradient.sum(1)))
        lengths = step[some[worthy], None, None]
        values, gradients = along(
            function, point[worthy], rows[some[worthy]], lengths * own[worthy]
        )
        change = np.where(np.isfinite(values)[..., None], gradients - gradient[worthy, None], 0)
        hessian = np.zeros((len(some), size, size))
        hessian[worthy] = change @ own[worthy].mT / lengths
        hessian = (hessian + hessian.mT) / 2
        kept = np.flatnonzero(is_worthy := is_worthy & (np.abs(hessian).max((1, 2)) < 1e100))
        best[some[kept]], hessians[some[kept]] = value[kept], hessian[kept]
        diagonals(hessian)[...] -= _STEP * scales[some, None]
        return Derivatives(np.where(is_worthy, value, -np.inf), times(own, gradient), hessian)

    found = maximise(
        objective,
        np.zeros(origin.shape),
        radius=_FIRST_RADIUS,
        gives_up=lambda shift, _: np.full(len(shift), next(steps, None) is None),
    )
    point = origin + times(directions.mT, np.nan_to_num(found.point))
    return point, best, hessians, found.status == Status.CONVERGED


def _quasi_newton(function: Gradients, start: Array, row: Array, units: Array) -> Array:
    from scipy.optimize import minimize  # it loads slowly

    [first], _ = function(start[None], row)

    def loss(shift: Array) -> tuple[float, Array]:
        [value], [gradient] = function((start + units * shift)[None], row)
        if not np.isfinite(value + gradient.sum()):  # its line search takes no infinity
            return abs(first) + 1, np.zeros(len(start))
        return first - value, -units * gradient

    options = {"maxiter": _MOST_QUASI_NEWTON_STEPS, "ftol": 1e-14, "gtol": 0}
    found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    return np.asarray(start + units * found.x)
