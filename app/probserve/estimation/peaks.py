"""Finding the highest maximum of an objective that may have several along one positive unknown."""

from collections.abc import Callable

import numpy as np

from probserve.estimation.newton import Maximum
from probserve.tensors import Array

_SURVEY_STEP = 0.8  # in the unknown's logarithm
MOST_SURVEY_STEPS = 64

# From values of that unknown and their problems, the objective with the others near their best.
Profile = Callable[[Array, Array], Array]


def highest_peak(
    profile: Profile, climb: Callable[[Array], Maximum], low: Array, high: Array, has_zero: bool
) -> Maximum:
    """Surveys from `low` to `high`, then climbs the two highest peaks and takes the higher.

    A climb may leave that range, and passes over a start of NaN. Equal ends need no survey.
    """
    best, second = _survey(profile, low, high, has_zero)
    found = climb(best)
    if not np.isnan(second).all():
        other = climb(second)
        higher = np.flatnonzero(~np.isnan(other.value) & ~(other.value <= found.value))
        for kept, better in zip(found, other, strict=True):
            kept[higher] = better[higher]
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
    values = np.full((int(steps.max()) + 4, len(rows)), -np.inf)
    if has_zero:
        values[1] = profile(np.zeros(len(rows)), rows)
    for step in range(len(values) - 3):
        left = np.flatnonzero(steps >= step)
        values[step + 2, left] = profile(np.exp(start[left] + step * stride[left]), rows[left])
    values[np.isnan(values)] = -np.inf

    inner, columns = values[1:-1], np.arange(len(rows))
    peaks = np.where((inner > values[:-2]) & (inner >= values[2:]), inner, -np.inf)
    for guesses in (best, second):
        place = peaks.argmax(0)
        before, top, after = (values[place + each, columns] for each in range(3))
        shift = (before - after) / (2 * (before - 2 * top + after))  # to a parabola's top
        step = place - 1 + np.where(np.isfinite(shift) & (place > 1), shift, 0)
        guess = np.where(place > 0, np.exp(start + step * stride), 0)
        guesses[rows] = np.where(peaks[place, columns] > -np.inf, guess, np.nan)
        peaks[place, columns] = -np.inf
    return best, second
