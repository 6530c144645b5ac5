"""Roots and slopes of a gradient in one positive parameter, for many fits at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.observations import Status
from probserve.tensors import Array

# The steps in the parameter's logarithm that search for a change of sign.
_WIDENING_STEPS = 2.0 ** np.arange(-1, 9)
_TOLERANCE = 1e-13
_MOST_ITERATIONS = 100
_DIFFERENCE_STEP = 1e-5


class Root(NamedTuple):
    value: Array
    status: Array


def falling_root(function: Callable[[Array, Array], Array], guess: Array) -> Root:
    """Where `function(values, rows)` falls through 0, as a gradient does at a maximum.

    A row whose guess is not positive and finite gets NaN.
    """
    from scipy.optimize.elementwise import find_root  # slow to import

    root = np.where((guess > 0) & (guess < np.inf), guess, np.nan)
    status = np.full(len(guess), Status.NOT_CONVERGED)
    rows = np.flatnonzero(root > 0)
    if not len(rows):
        return Root(root, status)

    def of_logarithm(logarithms: Array, chosen: Array) -> Array:
        return function(np.exp(logarithms), chosen.astype(int))

    near = np.log(root[rows])
    far, searching = near.copy(), np.arange(len(rows))
    direction = np.where(of_logarithm(near, rows) > 0, 1, -1)
    for step in _WIDENING_STEPS:
        near[searching] = far[searching]
        far[searching] += step * direction[searching]
        onward = of_logarithm(far[searching], rows[searching]) * direction[searching]
        searching = searching[onward > 0]
        if not len(searching):
            break

    found = find_root(
        of_logarithm,
        (np.minimum(near, far), np.maximum(near, far)),
        args=(rows,),
        tolerances={"xatol": _TOLERANCE},
        maxiter=_MOST_ITERATIONS,
    )
    root[rows] = np.where(np.isnan(found.x), root[rows], np.exp(found.x))
    status[rows[found.success]] = Status.CONVERGED
    return Root(root, status)


def slope(function: Callable[[Array], Array], at: Array, scale: Array) -> Array:
    """A second-order forward difference. It is one-sided as `at` may be at the domain's edge."""
    step = (at + _DIFFERENCE_STEP * scale) - at
    first, second, third = (function(at + steps * step) for steps in range(3))
    return np.asarray((4 * (second - first) - (third - first)) / (2 * step))
