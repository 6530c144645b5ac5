"""Roots and maxima in one positive parameter, for many fits at once.

Each function of the parameter takes its values and the rows that they belong to, in order.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from probserve.distributions.common.observations import Status
from probserve.tensors import Array

_LAST_STEP = 1e-7  # relatively; Newton's method then leaves about its square
_NARROWEST = 1e-13
_AS_GOOD_AS_ZERO = 1e-9  # of `near_zero`; nearer to 0, rounding decides the sign of a slope
_MOST_ITERATIONS = 100
_SURVEY_STEP = 0.8  # in the parameter's logarithm
MOST_SURVEY_STEPS = 64


class Root(NamedTuple):
    value: Array
    status: Array


class Point(NamedTuple):
    """A function's value, and its first two derivatives."""

    height: Array
    slope: Array
    bend: Array


class Profile(Protocol):
    """A likelihood as a function of one parameter, with the others at their best."""

    def at(self, values: Array, rows: Array) -> Point: ...

    def rough_height(self, values: Array, rows: Array) -> Array: ...


def falling_root(
    function: Callable[[Array, Array], tuple[Array, Array]],
    guess: Array,
    near_zero: Array | None = None,
) -> Root:
    """Where a function falls through 0, by Newton's method within a bracket.

    `function` gives its value and derivative. With `near_zero`, a value too small to matter much,
    the search may end on the boundary at 0. A row without a finite guess gets NaN.
    """
    near_zero = np.zeros(len(guess)) if near_zero is None else near_zero
    root = np.maximum(guess, _AS_GOOD_AS_ZERO * near_zero)
    root[(root <= 0) | (root == np.inf)] = np.nan
    status, rows = np.full(len(root), Status.NOT_CONVERGED), np.flatnonzero(root > 0)
    low, high, reach, last = (np.full(len(rows), each) for each in (0.0, np.inf, 1.0, np.inf))
    for _ in range(_MOST_ITERATIONS):
        if not len(rows):
            break
        x, small = root[rows], near_zero[rows]
        value, derivative = function(x, rows)
        low, high = np.where(value > 0, x, low), np.where(value > 0, high, x)

        # Until there is a bracket, the search widens by a factor that grows.
        least, most = _AS_GOOD_AS_ZERO * small, np.maximum(x * np.exp(reach), small)
        lowest = np.where(x > small, np.maximum(x * np.exp(-reach), small), least)
        step = np.select([high == np.inf, low == 0], [most, lowest], np.sqrt(low) * np.sqrt(high))
        newton, is_newtons = x - value / derivative, np.zeros(len(rows), bool)
        # The step in the logarithm suits a function like 1/x, where the plain one overshoots.
        for each in (x * np.exp(-value / (value + x * derivative)), newton):
            is_good = (np.maximum(low, lowest) < each) & (each < np.minimum(high, most))
            is_good &= np.abs(each - x) < 0.7 * last  # or it is crawling
            step, is_newtons = np.where(is_good, each, step), is_newtons | is_good
        reach = np.where(is_newtons, reach, np.minimum(2 * reach, 128))
        last = np.where(is_newtons, np.abs(step - x), np.inf)

        is_close = (np.abs(newton - x) <= _LAST_STEP * x) & np.isfinite(derivative)
        is_lost = np.isnan(value) | (step == np.inf)
        endings = [is_lost, high <= least, is_close, high - low <= _NARROWEST * x]
        root[rows], is_over = np.select(endings, [np.nan, 0, newton, x], step), np.any(endings, 0)
        is_found = is_over & ~is_lost
        status[rows[is_found]] = Status.on_boundary_where(root[rows[is_found]] == 0)
        rows, low, high, reach, last = (each[~is_over] for each in (rows, low, high, reach, last))
    return Root(root, status)


def highest_peak(profile: Profile, low: Array, high: Array, near_zero: Array | None = None) -> Root:
    """Surveys from `low` to `high`, then climbs the two highest peaks and takes the higher.

    A climb may leave that range. Where the ends are equal, it just starts there.
    """

    def climb(guess: Array) -> Root:
        return falling_root(lambda at, rows: profile.at(at, rows)[1:], guess, near_zero)

    best, second = _survey(profile, low, high, has_zero=near_zero is not None)
    found = climb(best)
    if np.isnan(second).all():
        return found
    other = climb(second)
    rows = np.flatnonzero(other.value >= 0)
    if len(rows):
        heights = [profile.at(each.value[rows], rows).height for each in (found, other)]
        higher = rows[~(heights[1] <= heights[0])]  # or the first climb found no top
        found.value[higher], found.status[higher] = other.value[higher], other.status[higher]
    return found


def _survey(profile: Profile, low: Array, high: Array, has_zero: bool) -> tuple[Array, Array]:
    """Where the highest peak and the next one seem to be. NaN if there is none."""
    best, second = np.where(low == high, low, np.nan), np.full(len(low), np.nan)
    span = np.log(high) - np.log(low)
    rows = np.flatnonzero((span > 0) & (span < np.inf))
    if not len(rows):
        return best, second
    steps = np.ceil(span[rows] / _SURVEY_STEP).clip(max=MOST_SURVEY_STEPS)
    start, stride = np.log(low[rows]), span[rows] / steps
    # Step i is at i + 2, after a margin and the boundary. Another margin ends it.
    heights = np.full((int(steps.max()) + 4, len(rows)), -np.inf)
    if has_zero:
        heights[1] = profile.rough_height(np.zeros(len(rows)), rows)
    for step in range(len(heights) - 3):
        left = np.flatnonzero(steps >= step)
        values = np.exp(start[left] + step * stride[left])
        heights[step + 2, left] = profile.rough_height(values, rows[left])
    heights[np.isnan(heights)] = -np.inf

    inner, columns = heights[1:-1], np.arange(len(rows))
    peaks = np.where((inner > heights[:-2]) & (inner >= heights[2:]), inner, -np.inf)
    for guesses in (best, second):
        place = peaks.argmax(0)
        before, top, after = (heights[place + each, columns] for each in range(3))
        shift = (before - after) / (2 * (before - 2 * top + after))  # to a parabola's top
        step = place - 1 + np.where(np.isfinite(shift) & (place > 1), shift, 0)
        values = np.where(place > 0, np.exp(start + step * stride), 0)
        guesses[rows] = np.where(peaks[place, columns] > -np.inf, values, np.nan)
        peaks[place, columns] = -np.inf
    return best, second
